import pytest
import requests

from support.browser import serve_pages
from support.detections import store_detections
from support.gateways import get_json


@pytest.fixture
def gateway(database):
    with serve_pages(database, timezone="Asia/Kathmandu") as running_gateway:
        store_detections(running_gateway, 3)
        yield running_gateway


def _post_reviews(gateway, request_id, revisions, **review):
    targets = [{"station": "oak-07", "id": key, "revision": value} for key, value in revisions]
    body = {"request_id": request_id, "detections": targets, **review}
    return requests.post(f"{gateway.url}api/reviews", json=body)


def test_review_detections_is_idempotent_and_never_overwrites_an_unseen_verdict(gateway):
    for _ in range(2):
        response = _post_reviews(gateway, "request-1", [("aa-1", "")], verdict="unsure", note="Far")
        assert [len(item["history"]) for item in response.json()["saved"]] == [1]
    results = _post_reviews(gateway, "request-2", [("aa-1", ""), ("aa-2", "")], verdict="rejected")
    assert [item["id"] for item in results.json()["saved"]] == ["aa-2"]
    (conflict,) = results.json()["conflicts"]
    assert (conflict["review"], conflict["revision"]) == ("unsure", "request-1")
    review_url = f"{gateway.url}api/stations/oak-07/events/aa-1/review"
    for label in ("Bubo bubo", "tawny owl"):
        body = {"verdict": "corrected", "corrected_label": label}
        assert requests.post(review_url, json=body).status_code == 204
    history = get_json(gateway, "stations/oak-07/events/aa-1")["history"]
    assert [(entry["verdict"], entry["corrected_label"], entry["note"]) for entry in history] == [
        ("unsure", None, "Far"), ("corrected", "Bubo bubo", "Far"), ("confirmed", None, "Far")
    ]  # fmt: skip
    response = _post_reviews(gateway, "request-3", [("aa-3", ""), ("aa-9", "")], verdict="unsure")
    assert "no detection aa-9" in response.text
    assert (
        _post_reviews(gateway, "request-4", [("aa-3", "")], verdict="corrected").status_code == 422
    )
    counts = get_json(gateway, "detections/search")["verdict_counts"]
    assert counts == {"unreviewed": 1, "confirmed": 1, "rejected": 1, "unsure": 0, "corrected": 0}


def test_search_detections_uses_local_times_and_names_each_invalid_parameter(gateway):
    query = {"from": "2027-01-15T13:45:10", "to": "2027-01-15", "species": "Tawny Owl"}
    results = get_json(gateway, "detections/search", min_score=0.57, sort="oldest", **query)
    assert (results["total"], results["items"][0]["window_s"]) == (2, [2, 5])
    assert results["items"][0]["local_start"] == "2027-01-15T13:45:10+05:45"
    for query, expected in {
        "from=15/01/2027": "year first",
        "from=2027-02-01&to=2027-01-01": "is after",
        "station=oak-7": "oak-07",
        "species=Tawny Owll": "Tawny Owl",
        "min_score=0.8&below_score=0.2": "is not under",
        "min_score=0.555": "multiple of 0.01",
        "cursor=after_nan_1": "cursor",
    }.items():
        response = requests.get(f"{gateway.url}detections?{query}")
        assert response.status_code in (400, 422)
        assert expected in response.text
        assert response.headers["content-type"].startswith("text/html")
    for query in ("from=9999-01-01", "to=1900-01-01", "cursor=after_1e300_1", "below_score=1"):
        assert requests.get(f"{gateway.url}detections?{query}").status_code == 200
