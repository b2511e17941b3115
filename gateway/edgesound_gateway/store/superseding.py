"""Makes one analysis of a recording current. No event or verdict is deleted."""

from collections import defaultdict
from dataclasses import replace
from pathlib import PurePath
from typing import Any

import sqlalchemy as sql

from edgesound.config.sites import DEFAULT_STATION_ID
from edgesound.protocol.events import AlertEvent, DetectionEvent, EpisodeEvent, ScoredEvent
from edgesound_gateway.store.aggregates import update_aggregates
from edgesound_gateway.store.detection_index import reindex_detections
from edgesound_gateway.store.incident_schema import alerts
from edgesound_gateway.store.project_schema import analyses
from edgesound_gateway.store.reviews import copy_history, replace_reviews
from edgesound_gateway.store.schema import clips, episodes, events, reviews
from edgesound_gateway.store.stored_event import (
    EVENT_QUERY,
    StoredEvent,
    build_stored_event,
    fetch_events,
)

START_TOLERANCE_S = 0.01
_MAX_ZONE_SHIFT_S = 15 * 3600
_WINDOW_CENTER_S = 1.5


def make_current(connection: sql.Connection, number: int) -> int:
    """Returns the number of analyses that analysis `number` supersedes."""
    analysis = connection.execute(analyses.select().filter_by(number=number)).one()
    query = analyses.select().where(
        (analyses.c.path == analysis.path) | (analyses.c.content == (analysis.content or ""))
    )
    others = [
        other
        for other in connection.execute(query)
        if other.number != number and _is_same_recording(analysis, other)
    ]
    if not others and analysis.superseded_by is None:
        return 0
    old_numbers = {other.number for other in others if other.superseded_by in (None, other.number)}
    old_numbers |= {analysis.superseded_by} - {None}
    for old_number in old_numbers:
        _set_superseded(connection, old_number, is_superseded=True)
    is_earlier = analyses.c.number.in_(old_numbers) | analyses.c.superseded_by.in_(old_numbers)
    connection.execute(analyses.update().where(is_earlier).values(superseded_by=number))
    connection.execute(analyses.update().filter_by(number=number).values(superseded_by=None))
    _set_superseded(connection, number, is_superseded=False)
    _carry_over_verdicts(connection, number)
    return len(old_numbers - {number})


def withdraw_analysis(connection: sql.Connection, number: int) -> None:
    """An analysis without a successor is superseded by itself."""
    _set_superseded(connection, number, is_superseded=True)
    connection.execute(analyses.update().filter_by(number=number).values(superseded_by=number))


def _is_same_recording(new: Any, old: Any) -> bool:
    """By site, start and content, unless a corrected sites table changed the site or the start."""
    shift_s = None if None in (new.start_s, old.start_s) else abs(new.start_s - old.start_s)
    has_same_start = new.start_s == old.start_s if shift_s is None else shift_s < START_TOLERANCE_S
    has_same_station, has_same_path = new.station == old.station, new.path == old.path
    if new.content and new.content == old.content:
        is_zone_change = PurePath(new.path).name == PurePath(old.path).name and (
            shift_s is None or shift_s < _MAX_ZONE_SHIFT_S
        )
        return bool(has_same_path or (has_same_station and (has_same_start or is_zone_change)))
    # A file that was copied again, or output that has no digest. The default station can hold
    # several cards, which had one mount point and one schedule.
    is_identified = new.station != DEFAULT_STATION_ID and (
        shift_s is not None or not (new.content and old.content)
    )
    return bool(is_identified and has_same_station and has_same_start and has_same_path)


def _set_superseded(connection: sql.Connection, number: int, *, is_superseded: bool) -> None:
    """Remove an analysis' events from the derived tables, or restore them."""
    is_member = events.c.analysis == number
    flag = events.c.is_superseded
    must_change = flag.is_(None) if is_superseded else flag.is_not(None)
    changed_events = fetch_events(connection, EVENT_QUERY.where(is_member, must_change))
    update_aggregates(connection, changed_events, sign=-1 if is_superseded else 1)
    connection.execute(events.update().where(is_member).values(is_superseded=is_superseded or None))
    reindex_detections(connection, [event.number for event in changed_events])
    label = sql.select(events.c.label).where(
        events.c.number == clips.c.number, events.c.kind == "detection", flag.is_(None)
    )
    has_member = clips.c.number.in_(sql.select(events.c.number).where(is_member))
    connection.execute(clips.update().where(has_member).values(label=label.scalar_subquery()))
    # Two analyses of one file with the same settings have the same episode ids.
    query = EVENT_QUERY.where(is_member, events.c.kind.in_(("alert", "fault")))
    for event in fetch_events(connection, query.order_by(events.c.number)):
        body = event.body
        assert isinstance(body, EpisodeEvent)
        update = episodes.update().filter_by(station=body.station, episode=body.episode)
        values = {"number": event.number, "is_open": body.state == "open"}
        connection.execute(update.values(kind=None if is_superseded else body.kind, **values))


def _carry_over_verdicts(connection: sql.Connection, number: int) -> None:
    """Give each event of analysis `number` the latest verdict on the same sound."""
    is_relative = (analyses.c.superseded_by == number) | (analyses.c.number == number)
    query = EVENT_QUERY.add_columns(reviews.c.reviewed_s).where(
        events.c.analysis.in_(sql.select(analyses.c.number).where(is_relative)),
        reviews.c.number.is_not(None),
    )
    reviewed: dict[tuple[str, ...], list[tuple[StoredEvent, float]]] = defaultdict(list)
    for row in connection.execute(query.order_by(reviews.c.reviewed_s.desc())).all():
        event = build_stored_event(row)
        reviewed[_build_key(event)].append((event, row[-1]))
    if not reviewed:
        return
    query = EVENT_QUERY.where(events.c.analysis == number, events.c.label.is_not(None))
    for event in fetch_events(connection, query):
        matches = (match for match in reviewed[_build_key(event)] if _applies_to(match[0], event))
        old, reviewed_s = next(matches, (event, 0))
        if old.number != event.number:
            new = replace(
                event, verdict=old.verdict, note=old.note, corrected_label=old.corrected_label
            )
            replace_reviews(connection, [event], [new], reviewed_s)
            copy_history(connection, old.number, event.number)
            if isinstance(body := event.body, AlertEvent):
                update = alerts.update().filter_by(station=body.station, episode=body.episode)
                connection.execute(update.values(verdict=old.verdict))


def _build_key(event: StoredEvent) -> tuple[str, ...]:
    body = event.body
    assert isinstance(body, ScoredEvent)
    return body.kind, body.label, getattr(body, "state", "")


def _applies_to(old: StoredEvent, new: StoredEvent) -> bool:
    """A confirmation holds if `new` includes the sound that was reviewed. Any other verdict
    holds if the reviewer heard the best part of `new`."""
    inner, outer = (old.body, new.body) if old.verdict == "confirmed" else (new.body, old.body)
    if isinstance(inner, DetectionEvent):
        center_s = inner.mono_s + inner.best_s + min(_WINDOW_CENTER_S, inner.length_s / 2)
        return outer.mono_s <= center_s <= outer.mono_s + outer.length_s
    return abs(inner.mono_s - outer.mono_s) <= max(_WINDOW_CENTER_S, outer.length_s / 2)
