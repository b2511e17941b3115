import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from edgesound.protocol.events import EventBase, UnknownEvent, encode_event
from edgesound.protocol.parsing import parse_event, parse_message, parse_record, parse_status
from edgesound.protocol.status import encode_status
from edgesound.protocol.topics import MAX_MESSAGE_BYTES
from support.event_logs import read_released_messages

MESSAGES = [
    (topic, payload)
    for topic, payload in read_released_messages()
    if "/down/" not in topic and not topic.endswith("/reply")
]
DETECTION = json.loads(next(p for topic, p in MESSAGES if topic.endswith("/detection")))
JSON_VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=8),
    lambda values: (
        st.lists(values, max_size=3) | st.dictionaries(st.text(max_size=4), values, max_size=3)
    ),
    max_leaves=4,
)


def encode_body(body):
    return encode_event(body) if isinstance(body, EventBase) else encode_status(body)


def parse_detection(kind="detection", **changes):
    payload = json.dumps(DETECTION | {"kind": kind} | changes).encode()
    return parse_message(f"edgesound/oak-07/{kind}", payload)


def test_parse_message_keeps_every_field_of_released_messages():
    assert len(MESSAGES) == 19
    for topic, payload in MESSAGES:
        message = parse_message(topic, payload.encode())
        assert (f"edgesound/{message.station}/{message.kind}", message.payload) == (topic, payload)
        assert json.loads(encode_body(message.body)) == json.loads(payload)


def test_parse_message_reads_an_invalid_optional_field_as_absent():
    message = parse_detection(hits=-1, noise="wind")
    assert (message.body.hits, message.body.noise) == (None, [])
    assert json.loads(message.payload)["hits"] == -1


def test_parse_message_accepts_an_unknown_kind():
    assert isinstance(parse_detection("bat_pass").body, UnknownEvent)


@pytest.mark.parametrize(
    ("changes", "expected"),
    [
        ({"score": "high"}, "score"),
        ({"start": "yesterday"}, "start"),
        ({"station": "elm-2"}, "station differs"),
        ({"id": "other"}, "LOG-SEQ"),
        ({"padding": "x" * MAX_MESSAGE_BYTES}, "bytes"),
    ],
)
def test_parse_message_names_the_invalid_field(changes, expected):
    with pytest.raises(ValueError, match=expected):
        parse_detection(**changes)


@settings(max_examples=300)
@given(st.sampled_from(MESSAGES), st.data(), JSON_VALUES)
def test_parse_message_rejects_or_round_trips_any_field_value(sample, data, value):
    topic, fields = sample[0], json.loads(sample[1])
    fields[data.draw(st.sampled_from(sorted(fields)))] = value
    try:
        message = parse_message(topic, json.dumps(fields).encode())
    except ValueError:
        return
    encoded = encode_body(message.body)
    reparsed = parse_message(topic, encoded.encode())
    assert json.loads(encode_body(reparsed.body)) == json.loads(encoded)
    if isinstance(message.body, EventBase):
        assert encode_event(parse_event(message.payload)) == encoded


@given(st.binary(max_size=40) | JSON_VALUES.map(lambda value: json.dumps(value).encode()))
def test_parsers_raise_value_error_for_arbitrary_payloads(payload):
    for parse in (parse_event, parse_record, parse_status):
        with pytest.raises(ValueError):
            parse(payload)
    with pytest.raises(ValueError):
        parse_message("edgesound/oak-07/detection", payload)
