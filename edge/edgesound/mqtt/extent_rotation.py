"""Selects the earlier logs that a status reports. A database can hold hundreds."""

import math
from collections.abc import Sequence

from edgesound.protocol.status import Extent

MAX_EXTENTS = 16  # Gateways reject a status with more.
NEWEST_EXTENTS = 3  # in every status: they distinguish a restart from a replaced disk
ROTATING_EXTENTS = 3  # A status is sent at QoS 0, so unchanged extents are repeated too.


class ExtentRotation:
    def __init__(self) -> None:
        self._reported: dict[str, Extent] = {}
        self._cursor = 0
        self._is_sweep_requested = False
        self._next_sweep_s = -math.inf
        self._has_unreported = False

    def request_sweep(self) -> None:
        """Report every extent again, because the gateway may have missed statuses."""
        self._is_sweep_requested = True

    def has_unreported(self, now_s: float) -> bool:
        return self._has_unreported or self._is_sweep_due(now_s)

    def _is_sweep_due(self, now_s: float) -> bool:
        return self._is_sweep_requested and bool(self._reported) and now_s >= self._next_sweep_s

    def select_extents(
        self, extents: Sequence[Extent], now_s: float, heartbeat_s: float
    ) -> list[Extent]:
        """The newest, those that changed since they were last selected, and a few in rotation."""
        if not self._reported:
            self._is_sweep_requested = False  # All are unreported already.
        elif self._is_sweep_due(now_s) and not self._has_unreported:
            self._reported, self._is_sweep_requested = {}, False
            page_count = math.ceil(len(extents) / (MAX_EXTENTS - NEWEST_EXTENTS))
            # On a flapping link, sweeps average one more status per heartbeat at most.
            self._next_sweep_s = now_s + heartbeat_s * page_count
        newest, older = extents[:NEWEST_EXTENTS], extents[NEWEST_EXTENTS:]
        changed = [extent for extent in older if self._reported.get(extent.log) != extent]
        selected = {extent.log: extent for extent in [*newest, *changed][:MAX_EXTENTS]}
        self._has_unreported = len(newest) + len(changed) > MAX_EXTENTS
        for _ in range(min(ROTATING_EXTENTS, MAX_EXTENTS - len(selected), len(older))):
            self._cursor = (self._cursor + 1) % len(older)
            selected[older[self._cursor].log] = older[self._cursor]
        self._reported |= selected
        return list(selected.values())
