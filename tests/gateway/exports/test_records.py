"""The export's record stream agrees with the store's fully parsed events."""

import json
from itertools import product

from edgesound.protocol.events import encode_event
from edgesound_gateway.exports.filters import ExportQuery
from edgesound_gateway.exports.options import ExportOptions
from edgesound_gateway.exports.records import stream_detections
from support.gateways import store_messages
from support.samples import build_detection_events, number_events

FIELD_OVERRIDES = [
    {}, {"replay": True}, {"replay": "yes"}, {"range": "unexpected"}, {"range": 7},
    {"duration_s": None}, {"duration_s": -1}, {"common_name": "a\0b"}, {"threshold": "high"},
]  # fmt: skip


def test_stream_detections_equals_the_countable_stored_events(store, tmp_path):
    cases = list(product(FIELD_OVERRIDES, (None, "confirmed", "rejected")))
    events = number_events(build_detection_events(len(cases)))
    for event, (overrides, verdict) in zip(events, cases, strict=True):
        store_messages(store, ("oak-07", "detection", json.loads(encode_event(event)) | overrides))
        with store.begin_write() as repositories:
            assert repositories.reviews.set_verdict("oak-07", event.id, verdict, "")
    query = ExportQuery(store, ExportOptions(), None, tmp_path)
    with store.begin_read() as repositories:
        expected = [
            (event.body.id, event.body.length_s, event.body.common_name, event.body.threshold)
            for event in repositories.events.stream_events(
                query.build_filter("oak-07", "detection")
            )
            if event.is_countable
        ]
    actual = [
        (event_id, duration_s, body.common_name, body.threshold)
        for body, _, duration_s, _, event_id, *_ in stream_detections(query, "oak-07")
    ]
    assert (actual, len(actual)) == (expected, 15)
