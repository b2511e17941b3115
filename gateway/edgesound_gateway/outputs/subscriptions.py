"""Select the notifications that a subscription receives for a change."""

import logging
from collections.abc import Iterator

from edgesound.common.errors import format_suggestion
from edgesound.common.names import normalize_name
from edgesound.common.yaml_settings import normalize_key
from edgesound.detect.rules import DEFAULT_RULES
from edgesound.protocol.events import DetectionEvent, FaultEvent
from edgesound.protocol.timestamps import format_time
from edgesound_gateway.config.outputs import Subscription
from edgesound_gateway.outputs.base import (
    IngestResult,
    OutputContext,
    OutputMessage,
    StationStateChange,
)
from edgesound_gateway.outputs.incident_messages import select_incident_messages
from edgesound_gateway.outputs.notifications import (
    OPENING_FIELDS,
    Notification,
    build_event_notification,
)
from edgesound_gateway.services.durations import describe_interruption
from edgesound_gateway.store import StoredEvent

log = logging.getLogger(__name__)

NO_AUDIO_FAULT_CODES = ("no_microphone", "silence", "stuck", "mostly_unusable", "battery_empty")
SPECIES_INTERVAL_S = 3600


class NotificationOutput:
    """The base class of the outputs whose messages are notifications."""

    def __init__(self, subscription: Subscription, context: OutputContext) -> None:
        self._subscription = subscription
        self._context = context
        # Not an error, because a station can define a rule of any name.
        for rule in subscription.rules:
            is_known = normalize_key(rule) in (*DEFAULT_RULES, "all")
            if not is_known and (suggestion := format_suggestion(rule, DEFAULT_RULES)):
                log.warning("`rules` has %r, which is not a default rule.%s", rule, suggestion)

    def build_messages(self, change: IngestResult | StationStateChange) -> Iterator[OutputMessage]:
        subscription = self._subscription
        if isinstance(change, IngestResult):
            yield from select_incident_messages(change, subscription, self._context)
            yield from _select_event_messages(change, subscription)
        elif "stations" in subscription.about and subscription.has_station(change.station):
            yield _build_state_message(change)


def _build_state_message(change: StationStateChange) -> OutputMessage:
    prefix = "deaf" if change.condition == "stalled" else change.condition
    notification = Notification(
        type=f"{prefix}_{'open' if change.is_open else 'closed'}",
        station=change.station,
        name=change.condition,
        time=format_time(change.time_s),
        clock="synced",
    )
    if change.detail:
        notification = notification.model_copy(update={"detail": change.detail})
    return notification.build_message(f"{change.station} {notification.type} {change.time_s}")


def _select_event_messages(
    result: IngestResult, subscription: Subscription
) -> Iterator[OutputMessage]:
    for event in result.interrupted:
        # Under its own key, so that a closing event that is imported later is still notified.
        if message := _build_fault_message(event, subscription, "closed", "interrupted"):
            yield message
    requested_names = set(map(normalize_name, subscription.species))
    new_labels = set(result.new_species if "new_species" in subscription.about else ())
    opening_events = {
        (event.body.station, event.body.episode): event
        for event in result.events
        if isinstance(event.body, FaultEvent) and event.body.state == "open"
    }
    for event in result.events:
        body = event.body
        if isinstance(body, FaultEvent):
            # A close can arrive first. The queue drops this opening message if it has one.
            opening_event = opening_events.get((body.station, body.episode), event)
            for source, state in ((opening_event, "open"), (event, body.state)):
                if message := _build_fault_message(source, subscription, state, state):
                    yield message
        elif isinstance(body, DetectionEvent) and event.is_countable:
            name = body.common_name or body.label
            if body.label in new_labels:
                new_labels.remove(body.label)
                key, notification_type = f"new {body.label}", "new_species"
            elif requested_names and requested_names & set(map(normalize_name, (body.label, name))):
                interval_index = int((event.start_s or 0) // SPECIES_INTERVAL_S)
                key, notification_type = f"{body.station} {body.label} {interval_index}", "species"
            else:
                continue
            if subscription.has_station(body.station):
                notification = build_event_notification(notification_type, name, event, body)
                yield notification.build_message(key)


def _build_fault_message(
    event: StoredEvent, subscription: Subscription, state: str, key_suffix: str
) -> OutputMessage | None:
    body = event.body
    if not isinstance(body, FaultEvent) or body.code not in NO_AUDIO_FAULT_CODES:
        return None
    is_selected = "stations" in subscription.about and subscription.has_station(body.station)
    if not is_selected or not event.is_countable:
        return None
    notified_body = body.model_copy(update=OPENING_FIELDS) if state == "open" else body
    notification = build_event_notification(f"deaf_{state}", body.code, event, notified_body)
    if state == "closed":
        interruption = describe_interruption(body.reason)
        notification = notification.model_copy(
            update={"interrupted": interruption is not None, "interruption": interruption}
        )
    return notification.build_message(f"{body.station} {body.episode} {key_suffix}")
