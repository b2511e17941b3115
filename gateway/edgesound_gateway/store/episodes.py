"""Alerts and faults: one row for each pair of an opening and a closing event."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from typing import Any

import sqlalchemy as sql

from edgesound.protocol.events import AlertEvent, FaultEvent
from edgesound_gateway.store.dialect import insert_new_rows, upsert_rows
from edgesound_gateway.store.interruptions import (
    build_open_episode_query,
    interrupt_by_later_boot,
)
from edgesound_gateway.store.repository import Repository
from edgesound_gateway.store.schema import episodes, events
from edgesound_gateway.store.stored_event import (
    StoredEvent,
    fetch_events,
)


class EpisodeRepository(Repository):
    def count_open_episodes(self, kind: str) -> int:
        query = sql.select(sql.func.count()).select_from(episodes)
        return self._connection.scalar(query.filter_by(kind=kind, is_open=True)) or 0

    def get_open_fault_codes(self, station: str | None = None) -> dict[str, set[str]]:
        """By station, without replayed faults."""
        codes = defaultdict(set)
        query = build_open_episode_query([station] if station else None, ["fault"])
        for event in fetch_events(self._connection, query):
            if isinstance(event.body, FaultEvent) and not event.body.replay:
                codes[event.body.station].add(event.body.code)
        return dict(codes)

    def has_other_open_alert(self, station: str, episode: str, label: str) -> bool:
        """Replayed alerts do not count."""
        query = build_open_episode_query([station], ["alert"])
        query = query.where(episodes.c.episode != episode, events.c.label == label)
        return any(not event.body.replay for event in fetch_events(self._connection, query))

    def get_interrupted_durations(self, kind: str) -> dict[int, float | None]:
        """By the number of each episode's latest event. None unless the gateway closed it."""
        query = sql.select(*episodes.c["number", "interrupted_duration_s"]).filter_by(kind=kind)
        return dict(self._connection.execute(query).all())

    def interrupt_by_later_boot(self, station_names: Collection[str]) -> list[StoredEvent]:
        return interrupt_by_later_boot(self._connection, station_names)


def update_episodes(connection: sql.Connection, new_events: Sequence[StoredEvent]) -> None:
    rows: dict[str, list[dict[str, Any]]] = {"open": [], "closed": []}
    for event in new_events:
        body = event.body
        if type(body) is AlertEvent or type(body) is FaultEvent:
            row = {"station": body.station, "episode": body.episode, "kind": body.kind}
            rows[body.state].append(row | {"is_open": body.state == "open", "number": event.number})
    insert_new_rows(connection, episodes, rows["open"])
    upsert_rows(connection, episodes, rows["closed"][::-1], _merge_closing_event)


def _merge_closing_event(old: Any, new: Any) -> dict[str, Any]:
    """Keep the first one: a restored recorder closes an episode again, with less information."""
    is_first = old.is_open | old.interrupted_duration_s.is_not(None)
    values = {key: sql.case((is_first, new[key]), else_=old[key]) for key in ("number", "kind")}
    return {"is_open": False, "interrupted_duration_s": None, **values}
