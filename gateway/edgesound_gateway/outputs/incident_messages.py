"""Select the notifications of an incident: one opening, at most one rise, and one close.

The messages are those of the incident's first alert that a subscription selects. Their keys name
that alert, not the incident, so that a merge of incidents repeats no notification.
"""

import time
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from datetime import tzinfo
from operator import itemgetter

from edgesound.protocol.events import AlertEvent
from edgesound.schedule.resolver import ScheduleResolver
from edgesound_gateway.config.outputs import Subscription
from edgesound_gateway.outputs.base import IngestResult, OutputContext, OutputMessage
from edgesound_gateway.outputs.notifications import (
    OPENING_FIELDS,
    Notification,
    build_event_notification,
)
from edgesound_gateway.services.durations import describe_interruption
from edgesound_gateway.store import Incident, StoredAlert, StoredEvent

_OpeningEvents = Mapping[tuple[str, str], StoredEvent]  # by station and episode


def select_incident_messages(
    result: IngestResult, subscription: Subscription, context: OutputContext
) -> Iterator[OutputMessage]:
    opening_events = {
        (event.body.station, event.body.episode): event
        for event in result.events
        if isinstance(event.body, AlertEvent) and event.body.state == "open"
    }
    messages: list[tuple[int, OutputMessage]] = []  # each with the number of its event
    for incident in result.incidents:
        if incident.start_s is None or incident.alerts[0].body.replay:
            continue
        builder = _MessageBuilder(incident, subscription, context, opening_events)
        last_number = max(alert.event.number for alert in incident.alerts)
        messages += [(incident.number, message) for message in builder.build_opening_messages()]
        messages += [(last_number, message) for message in builder.build_closing_messages()]
    return (message for _, message in sorted(messages, key=itemgetter(0)))


def _is_selected(alert: StoredAlert, subscription: Subscription, zone: tzinfo | None) -> bool:
    if not subscription.has_station(alert.body.station):
        return False
    if alert.position is None and any(span.needs_sun for span in subscription.hours):
        return True  # A notification outside the hours does less harm than a lost one.
    time_s = time.time() if alert.event.clock == "unsynced" else alert.event.start_s or 0
    return ScheduleResolver(alert.position, zone).is_within(subscription.hours, time_s)


def _build_keys(alerts: Sequence[StoredAlert], *suffixes: str) -> frozenset[str]:
    """`open` is the suffix of a `likely` opening, as in released databases."""
    return frozenset(f"{a.body.station} {a.body.episode} {s}" for a in alerts for s in suffixes)


class _MessageBuilder:
    def __init__(
        self,
        incident: Incident,
        subscription: Subscription,
        context: OutputContext,
        opening_events: _OpeningEvents,
    ) -> None:
        self._incident = incident
        self._subscription = subscription
        self._context = context
        self._opening_events = opening_events

    def build_opening_messages(self) -> Iterator[OutputMessage]:
        incident, subscription = self._incident, self._subscription
        if "alerts" not in subscription.about or not subscription.has_rule(incident.label):
            return
        alerts = [a for a in incident.alerts if _is_selected(a, subscription, self._context.zone)]
        if not alerts:
            return
        if incident.is_likely:
            likely_keys = _build_keys(incident.alerts, "open")
            for alert in alerts if subscription.confidence == "possible" else ():
                yield replace(
                    self._build_opening(alert, "alert_likely", "open"),
                    prerequisite_keys=_build_keys([alert], "possible"),
                    equivalent_keys=likely_keys,
                )
            message = self._build_opening(alerts[0], "alert_open", "open")
            yield replace(message, equivalent_keys=likely_keys)
        elif subscription.confidence == "possible":
            yield self._build_opening(alerts[0], "alert_open", "possible")

    def build_closing_messages(self) -> Iterator[OutputMessage]:
        """Only an alert whose opening was enqueued gets one, whatever the subscription is now."""
        alerts = self._incident.alerts
        if any(alert.is_open and alert.is_station_online for alert in alerts):
            return
        closed_alerts = [alert for alert in alerts if not alert.is_open]
        interruptions = {
            alert.id: describe_interruption(alert.body.reason) for alert in closed_alerts
        }
        # A separate key, so that a closing event that is imported later is still notified.
        suffix = "interrupted" if any(a.is_closed_by_gateway for a in alerts) else "closed"
        for alert in closed_alerts:
            # If any station stopped listening, the close is no all-clear.
            interruption = interruptions[alert.id] or next(
                (
                    f"at {other.body.station}, {interruptions[other.id]}"
                    for other in closed_alerts
                    if interruptions[other.id]
                ),
                None,
            )
            notification = self._build_notification(alert, "alert_closed", alert.event, alert.body)
            notification = notification.model_copy(
                update={"interrupted": interruption is not None, "interruption": interruption}
            )
            (key,) = _build_keys([alert], suffix)
            yield replace(
                notification.build_message(key),
                prerequisite_keys=_build_keys([alert], "open", "possible"),
            )

    def _build_opening(
        self, alert: StoredAlert, notification_type: str, key_suffix: str
    ) -> OutputMessage:
        event = self._opening_events.get((alert.body.station, alert.body.episode), alert.event)
        body = alert.body if event is alert.event else event.body
        assert isinstance(body, AlertEvent)
        (key,) = _build_keys([alert], key_suffix)
        opening_body = body.model_copy(update=OPENING_FIELDS)
        notification = self._build_notification(alert, notification_type, alert.event, opening_body)
        return notification.build_message(key)

    def _build_notification(
        self, alert: StoredAlert, notification_type: str, event: StoredEvent, body: AlertEvent
    ) -> Notification:
        incident = self._incident
        fields: dict[str, object] = {
            "incident": incident.id,
            "confidence": "likely" if incident.is_likely else "possible",
            "stations": incident.stations,
            "count": incident.sound_count,
        }
        if self._subscription.coordinates and alert.position:
            fields["position"] = alert.position
        time_s = None
        if notification_type == "alert_closed" and len(incident.alerts) > 1:
            time_s = incident.end_s
            fields["duration_s"] = round((time_s or 0) - (incident.start_s or 0), 3)
        notification = build_event_notification(notification_type, body.label, event, body, time_s)
        return notification.model_copy(update=fields)
