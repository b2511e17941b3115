"""Identify the user of a request, by session cookie or HTTP Basic credentials."""

import base64
import secrets
import unicodedata
from contextlib import suppress
from typing import cast
from urllib.parse import urlencode

from fastapi import HTTPException, Request
from fastapi.security.utils import get_authorization_scheme_param

from edgesound_gateway.services.accounts import TooManyFailuresError
from edgesound_gateway.store import Account
from edgesound_gateway.web.context import GatewayContext
from edgesound_gateway.web.roles import Role, User

SIGN_IN_PATH = "/sign-in"
SHARED_PASSWORD_PATH = "/shared-password"
_CHALLENGE = {"WWW-Authenticate": 'Basic realm="edgesound", charset="UTF-8"'}
_SHARED_ADMINISTRATOR = User(None, "administrator")


def build_cookie_name(gateway: GatewayContext) -> str:
    """Browsers share cookies among a host's ports, so each gateway has its own name."""
    return f"edgesound-{gateway.database.gateway_id}"


def authenticate_request(request: Request, gateway: GatewayContext) -> User | None:
    """None for an anonymous request that signing in needs. Any other raises HTTPException."""
    if user := _find_user(request, gateway):
        return user
    settings, path = gateway.config.http, request.scope["path"]
    if not gateway.accounts.has_accounts():
        if settings.password:
            raise HTTPException(401, headers=_CHALLENGE)
        # Otherwise another site could read the pages through DNS rebinding.
        if request.url.hostname not in ("localhost", "127.0.0.1", "::1", settings.host):
            raise HTTPException(403, "Set http.password to use another host name.")
        return _SHARED_ADMINISTRATOR
    if path in (SIGN_IN_PATH, f"/api{SIGN_IN_PATH}") or path.startswith("/static/"):
        return None
    if "x-requested-with" in request.headers:  # A challenge would open a password dialog.
        raise HTTPException(401)
    if "text/html" in request.headers.get("accept", "") and path != SHARED_PASSWORD_PATH:
        query = urlencode({"next": f"{path}?{request.url.query}".rstrip("?")})
        raise HTTPException(303, headers={"Location": f"{SIGN_IN_PATH}?{query}"})
    raise HTTPException(401, headers=_CHALLENGE)


def _find_user(request: Request, gateway: GatewayContext) -> User | None:
    token = request.cookies.get(build_cookie_name(gateway))
    if token and (account := gateway.accounts.get_session_account(token)):
        return _build_user(account)
    # FastAPI's HTTPBasic refuses credentials that are not ASCII.
    scheme, encoded = get_authorization_scheme_param(request.headers.get("authorization"))
    if scheme.lower() != "basic":
        return None
    try:
        name, _, password = base64.b64decode(encoded).partition(b":")
    except ValueError:
        return None
    shared_password = gateway.config.http.password
    if shared_password and _matches_password(password, shared_password.get_secret_value()):
        return _SHARED_ADMINISTRATOR
    account_name = name.decode(errors="replace").replace("\0", "")
    try:
        account = gateway.accounts.verify_password(account_name, password.decode(errors="replace"))
    except TooManyFailuresError as error:
        raise HTTPException(429, str(error)) from None
    return _build_user(account) if account else None


def _build_user(account: Account) -> User:
    return User(account.name, cast("Role", account.role))


def _matches_password(received: bytes, password: str) -> bool:
    """Browsers and curl send UTF-8 as it was typed; Python's requests sends Latin-1."""
    composed = unicodedata.normalize("NFC", password)
    expected = {
        text.encode() for text in (password, composed, unicodedata.normalize("NFD", password))
    }
    with suppress(UnicodeEncodeError):
        expected.add(composed.encode("latin-1"))
    return any(secrets.compare_digest(received, encoding) for encoding in expected)
