"""The detection search agrees with a scan of the stored events."""

import random
from collections import Counter

from edgesound.detect.event_factory import TimeAnchor
from edgesound.detect.findings import ClockSet
from edgesound.protocol.clip_names import build_clip_name
from edgesound_gateway.store import Database, DetectionFilter, EventFilter
from support.gateways import restore_database, store_events
from support.samples import ANCHOR, build_detection, build_events

LABELS = "Strix aluco", "Bubo bubo", "Otus scops"
STATIONS = "oak-07", "elm-01"
VERDICTS = "unreviewed", "confirmed", "rejected", "unsure", "corrected"
SPAN_S = 6 * 86_400


def _store_random_detections(store, rng):
    """Returns the clip location by station and event id."""
    locations = {}
    for station in STATIONS:
        drafts = []
        for index in range(120):
            fields = {"label": rng.choice(LABELS), "range": rng.choice(["expected", "unexpected"])}
            score = rng.choice([0.29, 0.7, 1.0, round(rng.random(), 4)])
            start_s = rng.choice([57_700.0, rng.uniform(0, SPAN_S)])  # 57,700 is a UTC midnight.
            (draft,) = build_events(
                build_detection(start_s, score=score, **fields), station=station
            )
            clip = build_clip_name(station, "owl", index * 60, "clip", 0.9) if index % 3 else None
            undated = {} if index % 20 else {"start": None, "end": None}
            drafts.append(draft.model_copy(update={"clip": clip} | undated))
        events = store_events(store, drafts)
        with store.begin_write() as repositories:
            for index, event in enumerate(events):
                locations[station, event.id] = ("none", "on_station", "stored")[index % 3]
                if index % 3 == 2:
                    repositories.clips.mark_stored(station, event.clip)
            for event in rng.choices(events, k=40):
                verdict = rng.choice([None, *VERDICTS[1:]])
                label = rng.choice(LABELS) if verdict == "corrected" else None
                repositories.reviews.set_verdict(station, event.id, verdict, "", label)
    return locations


def _build_random_filter(rng):
    from_s, to_s = sorted(ANCHOR.utc_s + rng.uniform(0, SPAN_S) for _ in range(2))
    criteria = {
        "station": rng.choice(STATIONS),
        "label": rng.choice(LABELS),
        "verdicts": rng.sample(VERDICTS, 3),
        "clip_states": [rng.choice(["none", "on_station", "stored"])],
        "is_unexpected": rng.random() < 0.5,
        "score_percents": rng.choice([range(29, 101), range(70), range(70, 71), range(30, 100)]),
        "from_s": from_s,
        "to_s": to_s,
    }
    return DetectionFilter(**{key: value for key, value in criteria.items() if rng.random() < 0.3})


def _is_match(event, where, location):
    body, percents = event.body, where.score_percents
    return (
        where.station in (None, body.station)
        and where.label in (None, event.label)
        and (event.verdict or "unreviewed") in (where.verdicts or VERDICTS)
        and location in (where.clip_states or [location])
        and where.is_unexpected in (None, body.range == "unexpected")
        and percents.start / 100 <= body.score < percents.stop / 100
        and where.from_s <= (event.start_s or -1) < where.to_s
    )


def test_list_detections_and_count_detections_equal_a_scan(store):
    rng = random.Random(0)
    locations = _store_random_detections(store, rng)
    with store.begin_read() as repositories:
        events = list(repositories.events.stream_events(EventFilter()))
        search = repositories.detections
        for sort in ["newest", "oldest", "highest", "lowest"] * 6:
            where = _build_random_filter(rng)
            expected = sorted(
                (e for e in events if _is_match(e, where, locations[e.body.station, e.body.id])),
                key=lambda e, by_time=sort in ("newest", "oldest"): (
                    (e.start_s or -1) if by_time else e.body.score,
                    e.number,
                ),
                reverse=sort in ("newest", "highest"),
            )
            assert search.count_detections(where) == Counter(
                event.verdict or "unreviewed" for event in expected
            )
            pages = [search.list_detections(where, sort, 17)]
            while cursor := pages[-1].next_cursor:
                pages.append(search.list_detections(where, sort, 17, cursor))
            assert [event for page in pages for event in page.items] == expected, (where, sort)
            assert pages[0].previous_cursor is None
            if len(pages) > 1:
                assert (
                    search.list_detections(where, sort, 17, pages[-1].previous_cursor) == pages[-2]
                )


def test_count_detections_follows_a_clock_correction(store):
    unsynced = TimeAnchor(utc_s=1000, mono_s=100, boot="boot", is_synced=False)
    store_events(store, build_events(build_detection(), anchor=unsynced))
    store_events(store, build_events(ClockSet(start_s=20, mono_to_utc_s=ANCHOR.utc_s)), "bb")
    with store.begin_read() as repositories:
        count_detections = repositories.detections.count_detections
        assert count_detections(DetectionFilter(from_s=ANCHOR.utc_s - 86_400)).total() == 1
        assert count_detections(DetectionFilter()).total() == 1


def test_migrate_format_2_indexes_detections_and_starts_their_histories(database):
    restore_database(database, f"gateway-2.{database.partition(':')[0]}.sql")
    with Database(database) as store, store.begin_read() as repositories:
        events = list(repositories.events.stream_events(EventFilter(kinds=["detection"])))
        counts = repositories.detections.count_detections(DetectionFilter())
        assert counts == Counter(event.verdict or "unreviewed" for event in events)
        number = next(event.number for event in events if event.verdict == "confirmed")
        (entry,) = repositories.reviews.get_histories([number])[number]
        assert (entry.verdict, entry.author) == ("confirmed", None)
