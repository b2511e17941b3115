"""Logs whose sequence numbers went backwards, as after a restore from a backup.

A stored event then no longer proves that the gateway has the recorder's event of that seq.
Such numbers are unverified until the recorder sends them again, which the gap detector requests.
"""

import json
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

import sqlalchemy as sql

from edgesound.protocol.parsing import Message
from edgesound.protocol.status import Extent, StationStatus
from edgesound_gateway.store.dialect import replace_values, upsert_rows
from edgesound_gateway.store.logs import LOGS_WITH_REWINDS, MAX_KNOWN_SEQ
from edgesound_gateway.store.ranges import Ranges, clip_ranges, parse_ranges
from edgesound_gateway.store.schema import logs, rewinds

Outcome = Literal["new", "duplicate", "reused_id"]

_COUNTER_KEYS = ("fork_seq", "overwritten_to", "overwritten_count")
_STATE_QUERY = (
    sql.select(*logs.c["station", "log", "last_seq"], MAX_KNOWN_SEQ)
    .add_columns(rewinds.c.unverified, *rewinds.c[_COUNTER_KEYS])
    .select_from(LOGS_WITH_REWINDS)
    .where(logs.c.station.in_(sql.bindparam("stations")), logs.c.log.in_(sql.bindparam("logs")))
)


@dataclass
class _LogState:
    max_seq: int = 0  # stored or reported
    last_seq: int = 0  # of the latest status
    fork_seq: int = 0  # The old and new histories differ from here, or from a lower number.
    overwritten_to: int = 0
    overwritten_count: int = 0
    unverified: Ranges = field(default_factory=list)

    def is_unverified(self, seq: int) -> bool:
        return any(low <= seq <= high for low, high in self.unverified)

    def mark_rewound(self, fork_seq: int) -> None:
        self.fork_seq, self.unverified = fork_seq, [(1, self.max_seq)]

    def apply_extent(self, extent: Extent, *, is_live: bool) -> bool:
        """Returns whether `extent.last` is lower than in the previous status."""
        has_decreased = extent.last < self.last_seq
        # A retained status can be older than the stored events, but a live one cannot.
        is_behind = is_live and extent.last < self.max_seq
        if has_decreased or (is_behind and not self.is_unverified(extent.last + 1)):
            self.mark_rewound(extent.last + 1)
            self.overwritten_to = self.max_seq if is_live else 0
        self.last_seq = extent.last
        self.max_seq = max(self.max_seq, extent.last)
        return has_decreased

    def apply_event(self, seq: int, outcome: Outcome, *, is_live: bool) -> bool:
        """Returns whether the event is the first evidence of a rewind."""
        if seq > self.max_seq:
            self.max_seq = seq
        if outcome != "reused_id" and not self.unverified:
            return False
        has_rewound = outcome == "reused_id" and is_live and not self.is_unverified(seq)
        if has_rewound:
            self.mark_rewound(seq)
            self.overwritten_to = 0
        if not self.is_unverified(seq):
            return False
        if outcome == "reused_id":
            self.fork_seq = min(self.fork_seq, seq)
        elif outcome == "new" and is_live and self.fork_seq <= seq <= self.overwritten_to:
            self.overwritten_count += 1  # It fills the gap left by an event of the old history.
        # An identical event below the fork shows that both histories share all before it.
        is_shared = outcome == "duplicate" and seq < self.fork_seq
        lower_ranges = [] if is_shared else clip_ranges(self.unverified, 1, seq - 1)
        self.unverified = lower_ranges + clip_ranges(self.unverified, seq + 1, self.max_seq)
        return has_rewound


def track_rewinds(
    connection: sql.Connection, messages: Sequence[Message], outcomes: Mapping[int, Outcome]
) -> set[str]:
    """Call before `logs` is updated. `outcomes` has an entry for each event's index in `messages`.

    Returns the stations that a live message showed to have rewound a log.
    """
    # Each item is a message, and an event with its outcome or an extent with None.
    items: list[tuple[Message, Any, Outcome | None]] = []
    for index, message in enumerate(messages):
        if outcome := outcomes.get(index):
            items.append((message, message.body, outcome))
        elif isinstance(message.body, StationStatus) and message.body.may_reuse_ids:
            items += [(message, extent, None) for extent in message.body.extents]
    states = _load_states(connection, {(message.station, item.log) for message, item, _ in items})
    rewound_stations = set()
    for message, item, outcome in items:
        state = states[message.station, item.log]
        if outcome:
            has_rewound = state.apply_event(item.seq, outcome, is_live=message.is_live)
        else:
            has_rewound = state.apply_extent(item, is_live=message.is_live)
        if has_rewound and message.is_live:
            rewound_stations.add(message.station)
    rows = [
        {"station": station, "log": log, "unverified": json.dumps(state.unverified)}
        | {key: getattr(state, key) for key in _COUNTER_KEYS}
        for (station, log), state in states.items()
        if state.fork_seq
    ]
    upsert_rows(connection, rewinds, rows, replace_values)
    return rewound_stations


def _load_states(
    connection: sql.Connection, keys: Collection[tuple[str, str]]
) -> dict[tuple[str, str], _LogState]:
    """`keys` holds pairs of station and log. A log without a row has the default state."""
    states: dict[tuple[str, str], _LogState] = defaultdict(_LogState)
    parameters = {"stations": list({k[0] for k in keys}), "logs": list({k[1] for k in keys})}
    rows = connection.execute(_STATE_QUERY, parameters)
    for station, log, last_seq, max_seq, unverified, *counters in rows:
        if (station, log) in keys:
            values = {key: value or 0 for key, value in zip(_COUNTER_KEYS, counters, strict=True)}
            states[station, log] = _LogState(
                max_seq, last_seq, unverified=parse_ranges(unverified), **values
            )
    return states
