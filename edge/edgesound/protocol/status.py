"""The retained `status` and `online` messages."""

from typing import Annotated

from pydantic import Field

from edgesound.protocol.events import encode_json
from edgesound.protocol.fields import Count, Lenient, Name, Number, Position, Text, WireModel

HEARTBEAT_S = 60.0


class Extent(WireModel):
    """Log `log` holds `first` to `last`, and the broker has acknowledged all up to `sent`."""

    log: Name
    first: Count
    last: Count
    sent: Count


class RemoteStatus(WireModel):
    settings: Name
    counter: Annotated[int, Field(ge=0, lt=1 << 52)]
    clips: bool
    alert_clips: bool = False


class ActiveSettings(WireModel):
    """The main settings in force. Every status repeats them, so defaults are not encoded."""

    threshold: Number | None = None  # None if the species classifier is off
    hop_s: Number = 1
    min_hits: Count = 1
    threshold_count: Count = 0  # of `birds.thresholds`
    # open_score and min_duration_s, by the rule's name
    rules: dict[Name, Annotated[tuple[Number, Number], Field(strict=False)]] = {}


class StationStatus(Extent):
    """Its own extent is that of the current log. docs/wire.md describes each field."""

    v: Lenient[int | None] = None
    station: Lenient[Name | None] = None
    time: Lenient[Name | None] = None
    clock: Lenient[Name] = "synced"
    position: Lenient[Position | None] = None
    earlier: Annotated[list[Extent], Field(max_length=16)] = []
    backlog: Count = 0
    faults: Annotated[list[Name], Field(max_length=32)] = []
    level_dbfs: Number | None = None
    signal: Lenient[Name | None] = None
    lag_s: Lenient[Number | None] = None
    hop_s: Lenient[Number | None] = None
    resting: Lenient[bool] = False
    savings: Lenient[list[Name]] = []
    battery_percent: Lenient[Number | None] = None
    disk_free_mb: Lenient[Number | None] = None
    temperature_c: Lenient[Number | None] = None
    replay: Lenient[bool] = False
    models: Lenient[list[Name]] = []
    versions: Lenient[dict[Name, Text]] = {}
    remote: Lenient[RemoteStatus | None] = None
    settings: Lenient[ActiveSettings | None] = None
    heartbeat_s: Lenient[Annotated[float, Field(ge=0, le=86_400)]] = 0
    instance: Lenient[Name | None] = None
    open_episodes: Lenient[list[Name] | None] = None

    @property
    def may_reuse_ids(self) -> bool:
        """A recorder that reports `instance` starts a new log after a restore."""
        return self.instance is None

    @property
    def extents(self) -> list[Extent]:
        """One for each log, the current log first."""
        earlier = {extent.log: extent for extent in self.earlier if extent.log != self.log}
        return [self, *earlier.values()]


class OnlineState(WireModel):
    online: bool


def encode_status(status: StationStatus | OnlineState) -> str:
    return encode_json(status.model_dump(exclude_unset=True))
