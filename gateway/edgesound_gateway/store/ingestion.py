"""Store a batch of messages. Duplicates change nothing, and the order of events does not matter."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import sqlalchemy as sql

from edgesound.protocol.events import AlertEvent, ClockEvent, DetectionEvent, Event, FaultEvent
from edgesound.protocol.parsing import Message
from edgesound.protocol.status import OnlineState, StationStatus
from edgesound_gateway.store.aggregates import update_aggregates
from edgesound_gateway.store.clips import insert_clips
from edgesound_gateway.store.clocks import (
    apply_clock_event,
    compute_start,
    load_clock_offsets,
    update_start_times,
)
from edgesound_gateway.store.detection_index import index_detections
from edgesound_gateway.store.dialect import insert_numbered_rows
from edgesound_gateway.store.duplicate_stations import detect_duplicate_ids
from edgesound_gateway.store.episodes import update_episodes
from edgesound_gateway.store.history import update_battery_slots
from edgesound_gateway.store.incident_grouping import update_incidents
from edgesound_gateway.store.incidents import Incident
from edgesound_gateway.store.interruptions import interrupt_by_status
from edgesound_gateway.store.logs import update_event_counts, update_extents
from edgesound_gateway.store.reused_ids import choose_log_key
from edgesound_gateway.store.rewinds import Outcome, track_rewinds
from edgesound_gateway.store.schema import events
from edgesound_gateway.store.stations import update_stations
from edgesound_gateway.store.stored_event import (
    EVENT_QUERY,
    StoredEvent,
    apply_log_key,
    fetch_events,
)

_PAGE_SIZE = 2_000
# Exact types, here and elsewhere in ingestion: a failing isinstance() is slow on pydantic models.
_NON_EVENT_TYPES = (StationStatus, OnlineState)
_SCORED_TYPES = (DetectionEvent, AlertEvent)

_EventKey = tuple[str, str, int]  # station, `events.log` and seq


@dataclass(frozen=True)
class IngestResult:
    events: list[StoredEvent]  # that were not stored before
    new_species: set[str]  # labels that no station had detected before
    interrupted: Sequence[StoredEvent] = ()  # closing events of episodes that the gateway closed
    incidents: Sequence[Incident] = ()  # that changed, in their new state


def ingest_messages(
    connection: sql.Connection, messages: Sequence[Message], now_s: float
) -> IngestResult:
    new_events, outcomes = _insert_events(connection, messages, now_s)
    statuses = [(m, m.body) for m in messages if type(m.body) is StationStatus]
    live_statuses = [(m.station, s) for m, s in statuses if m.is_live and not s.replay]
    rewound_stations = track_rewinds(connection, messages, outcomes)
    detect_duplicate_ids(connection, live_statuses, rewound_stations, now_s)
    new_species = _update_derived_tables(connection, new_events)
    for event in new_events:
        if type(event.body) is ClockEvent:
            apply_clock_event(connection, event.body)
    update_stations(connection, messages, now_s)
    update_battery_slots(connection, [message for message, _ in statuses], now_s)
    update_extents(connection, [(message.station, status) for message, status in statuses])
    final_statuses = _find_final_statuses(messages) if live_statuses else {}
    interrupted = interrupt_by_status(connection, final_statuses, now_s)
    incidents = update_incidents(connection, messages, [*interrupted, *new_events], now_s)
    return IngestResult(new_events, new_species, interrupted, incidents)


def populate_derived_tables(connection: sql.Connection) -> None:
    """Compute start times, and fill the empty derived tables, from the stored payloads."""
    query, last_number = EVENT_QUERY.order_by(events.c.number).limit(_PAGE_SIZE), 0
    while page := fetch_events(connection, query.where(events.c.number > last_number)):
        offsets = load_clock_offsets(connection, [event.body for event in page])
        _update_derived_tables(connection, update_start_times(connection, page, offsets))
        last_number = page[-1].number


def _update_derived_tables(
    connection: sql.Connection, new_events: Sequence[StoredEvent]
) -> set[str]:
    """Returns the labels of new species."""
    update_event_counts(connection, new_events)
    update_episodes(connection, new_events)
    insert_clips(connection, new_events)
    index_detections(connection, new_events)
    return update_aggregates(connection, new_events)


def _find_final_statuses(messages: Sequence[Message]) -> dict[str, StationStatus]:
    """Each station's last live status, unless an alert or fault event follows it."""
    statuses = {}
    for message in messages:
        body = message.body
        if type(body) is StationStatus and message.is_live and not body.replay:
            statuses[message.station] = body
        elif type(body) in (AlertEvent, FaultEvent):
            statuses.pop(message.station, None)
    return statuses


def _insert_events(
    connection: sql.Connection, messages: Sequence[Message], now_s: float
) -> tuple[list[StoredEvent], dict[int, Outcome]]:
    """Returns the new events, and each event's outcome by its index in `messages`."""
    bodies: dict[int, Any] = {
        index: message.body
        for index, message in enumerate(messages)
        if type(message.body) not in _NON_EVENT_TYPES
    }
    offsets = load_clock_offsets(connection, bodies.values())
    outcomes: dict[int, Outcome] = dict.fromkeys(bodies, "duplicate")
    new_events: list[StoredEvent] = []

    def insert_keys(keys: Mapping[int, _EventKey], outcome: Outcome) -> None:
        first_indices: dict[_EventKey, int] = {}
        for index, key in keys.items():
            first_indices.setdefault(key, index)
        rows = {
            index: _build_row(bodies[index], key[1], messages[index].payload, offsets, now_s)
            for key, index in first_indices.items()
        }
        inserted_rows = insert_numbered_rows(
            connection, events, list(rows.values()), "number", "station", "log", "seq"
        )
        for number, station, log_key, seq in sorted(map(tuple, inserted_rows)):
            index = first_indices[station, log_key, seq]
            outcomes[index], row = outcome, rows[index]
            body = apply_log_key(bodies[index], log_key)
            new_events.append(StoredEvent(number, body, row["start_s"], row["is_corrected"]))

    keys = {index: (body.station, body.log, body.seq) for index, body in bodies.items()}
    insert_keys(keys, "new")
    conflicting_keys = {index: key for index, key in keys.items() if outcomes[index] != "new"}
    stored_payloads = _load_payloads(connection, conflicting_keys.values())
    reused_keys = {}
    for index, (station, log, seq) in conflicting_keys.items():
        log_key = choose_log_key(log, messages[index].payload, stored_payloads[station, log, seq])
        if log_key != log:
            reused_keys[index] = station, log_key, seq
    insert_keys(reused_keys, "reused_id")
    return new_events, outcomes


def _build_row(
    body: Event, log_key: str, payload: str, offsets: Mapping[tuple[str, str], float], now_s: float
) -> dict[str, Any]:
    start_s, is_corrected, unsynced_boot = compute_start(body, offsets)
    scored: Any = body if type(body) in _SCORED_TYPES else None
    return {
        "station": body.station,
        "log": log_key,
        "seq": body.seq,
        "kind": body.kind,
        "received_s": now_s,
        "payload": payload,
        "start_s": start_s,
        "is_corrected": is_corrected,
        "unsynced_boot": unsynced_boot,
        "label": scored and scored.label,
        "score": scored and scored.score,
        "model": scored and scored.model,
        "source": body.source,
    }


def _load_payloads(connection: sql.Connection, keys: Iterable[_EventKey]) -> dict[_EventKey, str]:
    seqs_by_log: dict[tuple[str, str], set[int]] = defaultdict(set)
    for station, log, seq in keys:
        seqs_by_log[station, log].add(seq)
    query = sql.select(events.c.seq, events.c.payload)
    return {
        (station, log, seq): payload
        for (station, log), seqs in seqs_by_log.items()
        for seq, payload in connection.execute(
            query.filter_by(station=station, log=log).where(events.c.seq.in_(seqs))
        )
    }
