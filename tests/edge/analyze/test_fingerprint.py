"""The hashes from which event ids derive."""

from pathlib import Path

from edgesound.analyze.analyzer_hits import AnalyzerThreshold
from edgesound.analyze.context import AnalysisContext
from edgesound.analyze.fingerprint import compute_digest
from edgesound.config.detection import GateSettings
from edgesound.config.recorder import StationSettings
from edgesound.schedule.timezones import parse_timezone


def test_compute_digest_matches_release_0_1_0():
    settings = GateSettings(
        birds={"duty": {"length_s": 60}, "thresholds": {"Owl's": 0.3}},
        alerts={"saw": {"labels": "chainsaw", "hours": "sunset to 06:00"}},
    )
    station = StationSettings(id="oak", timezone="+02:00")
    context = AnalysisContext(
        settings=settings,
        models_dir=Path("/m"),
        station=station,
        position=(1.5, 2.0),
        zone=parse_timezone("Europe/Paris"),
        species=(3,),
        sites={"oak": station},
    )
    digest = compute_digest(context, AnalyzerThreshold(0.25, 1.0), ["abc"], "0.1.0")
    assert digest == "70a02f08d91142b6"


def test_compute_digest_depends_on_classifiers_and_their_options():
    entry_lists = [], [{"type": "toy"}], [{"type": "toy", "gain": 2}]
    assert len({compute_digest(GateSettings(classifiers=e)) for e in entry_lists}) == 3
