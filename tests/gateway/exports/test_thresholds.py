"""Thresholds that apply at export."""

import pytest

from edgesound.common.errors import ConfigError
from edgesound.detect.findings import Candidates
from edgesound_gateway.exports.thresholds import fit_species_precisions, read_tuned_settings
from support.gateways import build_summary_event, store_events
from support.samples import build_detection, build_events

DAY_S = 86_400
OWL, RAVEN = "Strix aluco", "Corvus corax"


def set_verdicts(store, events, verdicts):
    with store.begin_write() as repositories:
        for event, verdict in zip(events, verdicts, strict=False):
            repositories.reviews.set_verdict("oak-07", event.id, verdict, "")


def test_export_applies_thresholds_fitted_to_verdicts(store, read_table, create_export):
    """Owls are correct from 0.7, and ravens never."""
    scores = [0.5 + index / 50 for index in range(20)]
    reviewed = [build_detection(9 * index, score=score) for index, score in enumerate(scores)]
    reviewed += [build_detection(9 * index, label=RAVEN) for index in range(20)]
    unreviewed = [
        build_detection(DAY_S, score=0.6),
        build_detection(DAY_S + 9, score=0.85),
        build_detection(DAY_S, label=RAVEN, score=0.99),
        build_detection(DAY_S, label="Tyto alba", score=0.51),
    ]
    events = store_events(store, build_events(*reviewed, *unreviewed))
    set_verdicts(store, events, ["rejected"] * 10 + ["confirmed"] * 10 + ["rejected"] * 20)
    with store.begin_read() as repositories:
        (owl,) = fit_species_precisions(repositories, [OWL])
    assert (owl.review_count, owl.precision) == (20, 0.5)
    assert 0.68 < owl.threshold < 0.73
    assert [row["threshold"] for row in read_table("thresholds")] == ["", str(owl.threshold)]
    rows = read_table("csv", precision=0.9)
    kept = {(row["label"], row["score"]) for row in rows if not row["review"]}
    assert (kept, len(rows)) == ({(OWL, "0.85"), ("Tyto alba", "0.51")}, 12)
    text = create_export("history", precision=0.9, blur_km=5).build_methods_text()
    for phrase in (f"{OWL} {owl.threshold}", f"reached it for {RAVEN}", "12 detections", "5 km"):
        assert phrase in text


def test_export_adds_candidates_below_the_recording_threshold(store, read_table, tmp_path, caplog):
    summaries = [build_summary_event(day * DAY_S) for day in range(4)]
    events = store_events(store, [*build_events(build_detection(10)), *summaries])
    set_verdicts(store, events, ["rejected"])
    path = tmp_path / "tuned.yaml"
    path.write_text("station: {id: tuned}\nBirds: {thresholds: {tawny owl: 0.3}}\n")
    options = {"tuned_settings": read_tuned_settings(path)}
    assert read_table("csv", **options) == []
    assert "oak-07 has no candidates" in caplog.text
    records = build_events(
        Candidates(start_s=9, label=OWL, model="m", hits=((0, 0.4), (1, 0.9), (2, 0.4))),
        Candidates(start_s=DAY_S, label=OWL, model="m", hits=((0, 0.3), (2, 0.45), (30, 0.35))),
        Candidates(start_s=2 * DAY_S, label=OWL, model="m", hits=((0, 0.29),)),
        Candidates(start_s=3 * DAY_S, label=RAVEN, model="m", hits=((0, 0.4),)),
    )
    with store.begin_write() as repositories:
        repositories.candidates.add_candidates(records)
    rows = read_table("csv", **options)
    assert [(row["start"][8:19], row["end"][14:19], row["score"]) for row in rows] == [
        ("16T08:00:00", "00:05", "0.45"),
        ("16T08:00:30", "00:33", "0.35"),
    ]
    assert len({row["occurrenceID"] for row in read_table("dwc", **options)}) == 2
    owl, _ = read_table("history", **options)
    assert list(owl.values())[5:] == ["0", "1", "0", "0"]
    assert read_table("csv", confirmed_only=True, **options) == []
    path.write_text("birds: {threshold: 0.4}\n")
    rows = read_table("csv", tuned_settings=read_tuned_settings(path))
    assert [row["label"] for row in rows] == [OWL, RAVEN]


@pytest.mark.parametrize("text", ["", "birds: {hop_s: 2}", "birds: {thresholds: {Owl: 50}}"])
def test_read_tuned_settings_rejects_a_file_without_valid_thresholds(tmp_path, text):
    (path := tmp_path / "tuned.yaml").write_text(text)
    with pytest.raises(ConfigError, match=r"tuned\.yaml"):
        read_tuned_settings(path)
