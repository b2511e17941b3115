"""The settings in force that a status reports."""

from edgesound.protocol.parsing import parse_status
from edgesound.protocol.status import StationStatus, encode_status
from edgesound.recorder.status_builder import build_active_settings


def test_build_active_settings_reports_resolved_rules_and_omits_defaults(built_in_classifiers):
    settings = build_active_settings(built_in_classifiers)
    payload = encode_status(StationStatus(log="aa", first=1, last=0, sent=0, settings=settings))
    assert "hop_s" not in payload
    assert parse_status(payload).settings.rules == {
        rule.name: (round(rule.open_score, 4), rule.min_duration_s)
        for rule in built_in_classifiers.rules
    }
    assert settings.rules["chainsaw"][1] == 4
