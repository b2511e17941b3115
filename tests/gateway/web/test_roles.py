"""Accounts, sessions and roles, over HTTP."""

import re

import pytest
import requests

from edgesound_gateway.services.accounts import MAX_FAILURE_COUNT
from edgesound_gateway.web.app import list_routers
from support.browser import serve_pages

PASSWORD, SHARED_PASSWORD = "grüne Wiese", "long enough"
_OWN_ACCOUNT_PATHS = {"/api/sign-in", "/api/sign-out", "/api/password"}
_REVIEWER_PATTERN = r".*/(reviews?|acknowledge|notes|fetch)"


def _list_routes():
    return [
        (method, route.path)
        for router in list_routers()
        for route in router.routes
        for method in route.methods
    ]


def _send_request(gateway, method, path, name=None, password=PASSWORD, **body):
    url = gateway.url + re.sub(r"\{.*?\}", "x", path[1:])
    auth = name and (name.encode(), password.encode())
    return requests.request(method, url, json=body, auth=auth, allow_redirects=False)


@pytest.fixture(scope="module")
def gateway(tmp_path_factory):
    url = f"sqlite:///{tmp_path_factory.mktemp('roles')}/gateway.db"
    with serve_pages(url, http={"port": 0, "password": SHARED_PASSWORD}) as gateway:
        for name, role in ("Vera", "viewer"), ("Rémi", "reviewer"):
            gateway.accounts.create_account(name, role, PASSWORD)
        yield gateway


def test_enforce_role_refuses_each_changing_route_to_a_viewer(gateway):
    routes = [route for route in _list_routes() if route[0] != "GET"]
    assert len(routes) > 15
    for method, path in routes:
        viewer_status, reviewer_status, shared_status = (
            _send_request(gateway, method, path, *credentials).status_code
            for credentials in (["vera"], ["RÉMI"], ["any", SHARED_PASSWORD])
        )
        assert (viewer_status == 403) == (path not in _OWN_ACCOUNT_PATHS), path
        is_for_reviewers = path in _OWN_ACCOUNT_PATHS or re.fullmatch(_REVIEWER_PATTERN, path)
        assert (reviewer_status == 403) == (not is_for_reviewers), path
        assert shared_status not in (401, 403), path
    assert _send_request(gateway, "GET", "/api/accounts", "Rémi").status_code == 403
    assert _send_request(gateway, "GET", "/api/stations", "Vera").ok


def test_authenticate_request_refuses_each_route_without_credentials(gateway):
    for method, path in [*_list_routes(), ("GET", "/openapi.json")]:
        is_public = path.endswith("/sign-in") or path.startswith("/static/")
        assert (_send_request(gateway, method, path).status_code == 401) != is_public, path


@pytest.mark.parametrize("path", ["//other.example", "/\\other.example", "/\t/x", "https://x"])
def test_render_sign_in_page_redirects_only_to_a_local_path(gateway, path):
    assert 'data-redirect="/"' in requests.get(f"{gateway.url}sign-in", {"next": path}).text


def test_verify_password_limits_failures_for_each_account(gateway):
    gateway.accounts.create_account("Gus", "viewer", PASSWORD)
    status_codes = [
        _send_request(gateway, "GET", "/api/pulse", "Gus", "wrong").status_code
        for _ in range(MAX_FAILURE_COUNT + 1)
    ]
    assert status_codes == [401] * MAX_FAILURE_COUNT + [429]
    assert _send_request(gateway, "GET", "/api/pulse", "Vera").ok


def test_update_account_applies_to_open_sessions(database):
    with serve_pages(database) as gateway:
        administrator, viewer = requests.Session(), requests.Session()

        def post_json(session, path, **body):
            return session.post(f"{gateway.url}api/{path}", json=body).status_code

        ana, ben = {"name": "Ana", "password": PASSWORD}, {"name": "Ben", "password": PASSWORD}
        assert post_json(administrator, "accounts", role="viewer", **ana) == 400
        assert post_json(administrator, "accounts", role="administrator", **ana) == 204
        assert post_json(viewer, "accounts", role="administrator", **ben) == 401
        assert post_json(administrator, "accounts", role="viewer", **ana | {"name": " ANA"}) == 400
        assert post_json(administrator, "accounts", role="viewer", **ben) == 204
        assert post_json(administrator, "accounts/delete", name="Ana") == 400
        assert post_json(administrator, "accounts/update", name="Ana", role="viewer") == 400
        assert post_json(viewer, "sign-in", **ben) == 204
        assert post_json(viewer, "incidents/x/acknowledge") == 403
        assert post_json(administrator, "accounts/update", name="Ben", role="reviewer") == 204
        assert post_json(viewer, "incidents/x/acknowledge") == 404
        assert post_json(administrator, "accounts/update", name="Ben", password="replaced") == 204
        assert post_json(viewer, "incidents/x/acknowledge") == 401
        assert post_json(viewer, "sign-in", **ben) == 403
        assert post_json(viewer, "sign-in", name="Ben", password="replaced") == 204
        assert post_json(viewer, "password", current_password="wrong", password=PASSWORD) == 403
        assert post_json(viewer, "password", current_password="replaced", password=PASSWORD) == 204
        assert post_json(viewer, "incidents/x/acknowledge") == 404
        assert post_json(administrator, "accounts/delete", name="Ben") == 204
        assert post_json(viewer, "incidents/x/acknowledge") == 401
