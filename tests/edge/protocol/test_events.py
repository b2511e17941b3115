import json

import pytest

from edgesound.protocol.events import (
    EVENT_TYPES,
    build_closing_event,
    correct_times,
    encode_event,
)
from edgesound.protocol.parsing import parse_event
from support.event_logs import read_released_messages

PAYLOADS = [(topic.split("/")[-1], payload) for topic, payload in read_released_messages()]


def get_payload(kind):
    return next(payload for payload_kind, payload in PAYLOADS if payload_kind == kind)


@pytest.mark.parametrize("kind", EVENT_TYPES)
def test_encode_event_round_trips_every_released_event(kind):
    payloads = [payload for payload_kind, payload in PAYLOADS if payload_kind == kind]
    assert payloads
    for payload in payloads:
        event = parse_event(payload)
        encoded = encode_event(event)
        assert type(event) is EVENT_TYPES[kind]
        assert json.loads(encoded) == json.loads(payload)
        assert encoded.startswith('{"v":1,"kind":')
        assert parse_event(encoded) == event


def test_encode_event_escapes_text_to_ascii():
    event = parse_event(get_payload("detection")).model_copy(update={"common_name": "Mésange\n"})
    assert '"M\\u00e9sange\\n"' in encode_event(event)


def test_build_closing_event_keeps_the_start_and_omits_the_id():
    fields = json.loads(get_payload("alert")) | {"levels": {}}
    closing = build_closing_event(parse_event(json.dumps(fields)), 2.0, "restart")
    expected = {key: fields[key] for key in fields if key not in ("log", "seq", "id")}
    expected |= {"state": "closed", "reason": "restart", "duration_s": 2.0}
    assert json.loads(encode_event(closing)) == expected | {"end": "2027-01-15T12:00:40.560Z"}


def test_correct_times_changes_only_unsynced_events():
    offset_s = parse_event(get_payload("clock")).clock_offset_s
    event = correct_times(parse_event(get_payload("sample")), offset_s)
    assert (event.start, event.end) == ("2027-01-15T12:00:00.000Z", "2027-01-15T12:00:05.000Z")
    assert event.clock == "corrected"
    synced = parse_event(get_payload("alert"))
    assert correct_times(synced, 0) == synced


@pytest.mark.parametrize(
    ("effort", "expected_s"),
    [
        ({"usable_s": 60}, 60),
        ({"usable_s": 60, "by_model": {"cnn10": 60}}, 0),
        ({"usable_s": 60, "by_model": {"birdnet": 30}}, 30),
        ({"usable_s": 60, "by_model": {"birdnet": 30}, "species_s": 20}, 20),
    ],
)
def test_species_effort_falls_back_for_released_summaries(effort, expected_s):
    event = parse_event(json.dumps(json.loads(get_payload("summary")) | {"effort": effort}))
    assert event.effort.species_effort_s == expected_s
    assert parse_event(encode_event(event)).effort.species_effort_s == expected_s
