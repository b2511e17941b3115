"""Filters and paging of the event repository."""

import pytest

from edgesound.common.errors import EdgesoundError
from edgesound_gateway.store import EventFilter
from support.gateways import build_summary_event, store_events
from support.samples import ANCHOR, build_detection, build_events


def test_list_events_applies_each_criterion(store):
    owl, wren = build_events(build_detection(0), build_detection(10, label="Wren", score=0.6))
    wren = wren.model_copy(update={"model": "other", "source": "left"})
    store_events(store, [owl, wren, build_summary_event(20)])
    with store.begin_write() as repositories:
        repositories.reviews.set_verdict("oak-07", "aa-1", "confirmed", "")
        for criteria, expected_seqs in (
            ({}, [3, 2, 1]),
            ({"stations": ["ash-02"]}, []),
            ({"kinds": ["summary"]}, [3]),
            ({"labels": ["Wren"]}, [2]),
            ({"models": ["m"]}, [1]),
            ({"sources": ["left"]}, [2]),
            ({"verdicts": ["confirmed"]}, [1]),
            ({"verdicts": [None]}, [3, 2]),
            ({"min_score": 0.9}, [1]),
            ({"max_score": 0.6}, [2]),
            ({"from_s": ANCHOR.utc_s + 10, "to_s": ANCHOR.utc_s + 20}, [2]),
        ):
            where = EventFilter(**criteria)
            page = repositories.events.list_events(where, 9)
            assert [event.body.seq for event in page.items] == expected_seqs, criteria
            assert list(repositories.events.stream_events(where)) == page.items[::-1]
            assert len(list(repositories.events.stream_payloads(where))) == len(expected_seqs)
        assert repositories.events.get_event("oak-07", "aa-1").verdict == "confirmed"
        assert repositories.events.get_event("oak-07", "aa-4") is None


@pytest.mark.parametrize(
    ("order", "expected_pages"),
    [("arrival", [[6, 5], [4, 3], [2, 1]]), ("start", [[1, 5], [4, 2], [6, 3]])],
)
def test_list_events_returns_each_event_on_one_page(store, order, expected_pages):
    store_events(store, build_events(*map(build_detection, (9, 5.001, 0, 5.001, 5.001, 1))))
    pages, cursor = [], None
    with store.begin_read() as repositories:
        for _ in expected_pages:
            page = repositories.events.list_events(EventFilter(), 2, cursor, order)
            pages.append([event.body.seq for event in page.items])
            cursor = page.next_cursor
        assert (pages, cursor) == (expected_pages, None)
        with pytest.raises(EdgesoundError, match="cursor 'x'"):
            repositories.events.list_events(EventFilter(), 2, "x", order)
