"""The verdicts `unsure` and `corrected`, in every table that depends on them."""

import pytest

from edgesound.protocol.clip_names import build_clip_name
from edgesound_gateway.store import ClipFiles
from support.detections import encode_clip
from support.gateways import build_summary_event, get_activity, store_events
from support.samples import build_detection, build_events

DAY_S = 86_400
REVIEWS = [("confirmed", None), ("rejected", None), ("unsure", None), ("corrected", "Bubo bubo")]


@pytest.fixture(autouse=True)
def reviewed_days(store, tmp_path):
    """Four days, each with one Strix aluco detection and one of `REVIEWS`."""
    clip_name = build_clip_name("oak-07", "owl", 0, "clip", 0.9)
    drafts = build_events(*(build_detection(day * DAY_S) for day in range(4)))
    events = store_events(store, [draft.model_copy(update={"clip": clip_name}) for draft in drafts])
    store_events(store, [build_summary_event(day * DAY_S) for day in range(4)], "bb")
    ClipFiles(tmp_path / "clips", store).store_clip("oak-07", clip_name, encode_clip())
    with store.begin_write() as repositories:
        for event, (verdict, label) in zip(events, REVIEWS, strict=True):
            repositories.reviews.set_verdict("oak-07", event.id, verdict, "", label)


def test_export_lists_a_correction_under_its_species_and_omits_unsure(read_table, store):
    def list_reviews(**options):
        return [(row["label"], row["review"], row["model"]) for row in read_table("csv", **options)]

    expected = [("Strix aluco", "confirmed", "m"), ("Bubo bubo", "corrected", "")]
    assert list_reviews() == list_reviews(confirmed_only=True) == expected
    assert list_reviews(species=["Strix aluco"]) == expected[:1]
    assert list_reviews(species=["Bubo bubo"]) == expected[1:]
    assert [row[1] for row in list_reviews(include_all=True)] == [row[0] for row in REVIEWS]
    counts = {species.label: species.detections for species in get_activity(store).species}
    assert counts == {"Strix aluco": 1, "Bubo bubo": 1}


def test_export_history_has_na_for_unsure(read_table):
    def read_cells(**options):
        return {row["species"]: list(row.values())[5:] for row in read_table("history", **options)}

    cells = read_cells()
    assert cells["Strix aluco"] == ["1", "0", "NA", "0"]
    assert cells["Bubo bubo"] == ["0", "0", "0", "1"]
    assert "Bubo bubo" not in read_cells(species=["Strix aluco"])


def test_export_treats_a_correction_as_an_error_of_the_model(read_table):
    (row,) = read_table("thresholds")
    assert (row["species"], row["reviewed"], row["confirmed"]) == ("Strix aluco", "3", "1")
    assert read_table("thresholds", species=["Bubo bubo"])[0]["reviewed"] == "0"
    rows = [(row["label"], row["review"]) for row in read_table("reviewed")]
    assert rows == [("Strix aluco", review) for review in ("confirmed", "rejected", "rejected")]
