"""A notification: the message of the Apprise and webhook outputs, and the webhook's JSON."""

from typing import Annotated

from pydantic import BaseModel, Field

from edgesound.protocol.events import (
    AlertEvent,
    Confidence,
    DetectionEvent,
    EpisodeEvent,
    FaultEvent,
)
from edgesound.protocol.timestamps import format_time
from edgesound_gateway.outputs.base import OutputContext, OutputMessage
from edgesound_gateway.store import Payload, Position, StoredEvent

NotifiedEvent = AlertEvent | FaultEvent | DetectionEvent
# They turn a closing event that arrived first into its opening event.
OPENING_FIELDS = {"state": "open", "end": None, "duration_s": None, "reason": None}
_MAP_URL = "https://www.openstreetmap.org/?mlat={0:.5f}&mlon={1:.5f}#map=15/{0:.5f}/{1:.5f}"


class Notification(BaseModel, frozen=True):
    """docs/notifications.md describes each field. Only those that were set are encoded."""

    type: str
    station: str | None
    name: str
    time: str
    clock: str
    event: Annotated[NotifiedEvent, Field(discriminator="kind")] | None = None
    interrupted: bool = False
    interruption: str | None = None
    another_open: bool = False
    detail: str | None = None
    incident: str | None = None
    url: str | None = None
    confidence: Confidence | None = None
    stations: list[str] = []
    count: int | None = None
    duration_s: float | None = None
    position: Position | None = None
    map_url: str | None = None

    def encode_payload(self) -> Payload:
        payload = self.model_dump(exclude_unset=True, exclude={"event"})
        if self.event:
            payload["event"] = self.event.model_dump(exclude_none=True)
        return payload

    def build_message(self, deduplication_key: str) -> OutputMessage:
        """There is one sequence for each episode, or else each station's condition or species."""
        subject = self.event.episode if isinstance(self.event, EpisodeEvent) else self.name
        return OutputMessage(deduplication_key, f"{self.station} {subject}", self.encode_payload())


def build_event_notification(
    notification_type: str,
    name: str,
    event: StoredEvent,
    body: NotifiedEvent,
    time_s: float | None = None,
) -> Notification:
    """`time_s` is by default the corrected start of `event`, or its end for a close."""
    start_s = event.start_s or 0
    if time_s is None:
        time_s = start_s + (body.length_s if notification_type.endswith("closed") else 0)
    return Notification(
        type=notification_type,
        station=body.station,
        name=name,
        time=format_time(time_s),
        clock=event.clock,
        event=body.model_copy(update={"start": format_time(start_s)}),
    )


def load_notification(message: OutputMessage, context: OutputContext) -> Notification:
    """Parse `message`, and set its links and `another_open` as of the time of this attempt."""
    notification = Notification.model_validate(message.payload)
    event = notification.event
    fields: dict[str, object] = {}
    if notification.incident:
        fields["url"] = f"{context.base_url}/incidents/{notification.incident}"
    if notification.position:
        fields["map_url"] = _MAP_URL.format(*notification.position)
    if notification.type == "alert_closed" and isinstance(event, AlertEvent):
        with context.database.begin_read() as repositories:
            fields["another_open"] = any(
                repositories.episodes.has_other_open_alert(station, event.episode, event.label)
                for station in notification.stations or [event.station]
            )
    return notification.model_copy(update=fields)
