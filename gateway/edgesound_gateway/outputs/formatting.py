"""The title and body of a notification."""

import re
from datetime import datetime, timezone, tzinfo

from edgesound.protocol.events import AlertEvent, ScoredEvent
from edgesound.protocol.timestamps import parse_time
from edgesound_gateway.outputs.notifications import Notification
from edgesound_gateway.services.durations import format_age, format_duration, format_sound_count

_LATE_AFTER_S = 120
# By message type: the title, the words before the time, and an explanation.
_TEMPLATES = {
    "alert_open": ("Alert at {station}: {name}", "It began", ""),
    "alert_likely": ("Alert now likely at {station}: {name}", "It began", ""),
    "alert_closed": ("Alert over at {station}: {name}", "It ended", ""),
    "deaf_open": ("{station} cannot hear: {name}", "It began", ""),
    "deaf_closed": ("Fault over at {station}: {name}", "It ended", ""),
    "silent_open": ("{station} has gone silent", "Last heard", ""),
    "silent_closed": ("{station} is back", "It ended", ""),
    "never_connected_open": (
        "{station} has never connected",
        "First listed",
        "Check its power and its link, or retire it",
    ),
    "never_connected_closed": ("{station} has connected", "Heard", ""),
    "duplicate_id_open": (
        "Two units use the id {station}",
        "Detected",
        "Provision one of them under another id",
    ),
    "duplicate_id_closed": ("Only one unit uses the id {station} now", "Checked", ""),
    "broker_open": (
        "The gateway cannot reach the broker",
        "It began",
        "No alert can arrive until the link is restored",
    ),
    "broker_closed": ("The gateway is connected to the broker again", "It reconnected", ""),
    "new_species": ("New species at {station}: {name}", "Heard", ""),
    "species": ("{name} at {station}", "Heard", ""),
    "test": ("Test from edgesound", "Sent", "No action is needed"),
}
_MAX_LISTED_STATIONS = 5
_FAULT_NAMES = {"mostly_unusable": "little usable audio"}
_INTERRUPTED_TITLES = {
    "alert_closed": "Alert interrupted at {station}: {name}",
    "deaf_closed": "Fault interrupted at {station}: {name}",
}


def format_title(notification: Notification) -> str:
    # A station's text must not become a chat's markup or a mention.
    name = re.sub(r"[^\w '.,()-]|_", " ", notification.name)
    if notification.type.startswith("deaf"):
        name = _FAULT_NAMES.get(notification.name, name)
    template = _TEMPLATES[notification.type][0]
    if notification.type == "alert_open" and notification.confidence == "possible":
        template = "Possible alert at {station}: {name}"
    if notification.interrupted:
        template = _INTERRUPTED_TITLES[notification.type]
    return template.format(station=notification.station, name=name)


def format_body(notification: Notification, now_s: float, zone: tzinfo | None) -> str:
    """Called for each attempt, so that a delayed notification states its age."""
    _, time_prefix, explanation = _TEMPLATES[notification.type]
    event, time_text = notification.event, _format_time(notification, now_s, zone)
    duration_s = notification.duration_s or (event.duration_s if event else None)
    if notification.interrupted:
        sentences = [f"It may not be over: {notification.interruption}", f"Last known {time_text}"]
        if duration_s and duration_s >= 1:
            sentences.append(f"It had lasted at least {format_duration(duration_s)}")
    else:
        sentences = [f"{time_prefix} {time_text}", explanation]
        if notification.type.endswith("closed") and duration_s is not None:
            sentences.append(f"It lasted {format_duration(duration_s)}")
    if len(notification.stations) > 1:
        sentences.append(_format_stations(notification.stations))
    if notification.another_open:
        where = "one of these stations" if len(notification.stations) > 1 else "this station"
        sentences.append(f"Another alert of this kind is still open at {where}")
    if notification.count:
        sentences.append(format_sound_count(notification.name, notification.count))
    if isinstance(event, ScoredEvent):
        sentences.append(f"Score {event.score:.2f}")
    if isinstance(event, AlertEvent) and event.levels:
        sentences.append(f"Leq {event.levels.leq_db:.0f} {event.levels.unit}")
    sentences.append((notification.detail or "").removesuffix("."))
    if notification.position:
        sentences.append("The station is at {:.5f}, {:.5f}".format(*notification.position))
    text = " ".join(f"{sentence}." for sentence in sentences if sentence)
    return "\n".join(filter(None, (text, notification.url, notification.map_url)))


def _format_stations(stations: list[str]) -> str:
    unlisted_count = len(stations) - _MAX_LISTED_STATIONS
    suffix = f" and {unlisted_count} more" if unlisted_count > 0 else ""
    return f"Detected at {', '.join(stations[:_MAX_LISTED_STATIONS])}{suffix}"


def _format_time(notification: Notification, now_s: float, zone: tzinfo | None) -> str:
    time_s = parse_time(notification.time)
    local_time = datetime.fromtimestamp(time_s, timezone.utc).astimezone(zone)
    text = f"at {local_time:%H:%M:%S %Z on %Y-%m-%d}"
    if notification.clock == "unsynced":
        return f"{text}, by a clock that is not set"
    return f"{text}, {format_age(now_s - time_s)}" if now_s - time_s > _LATE_AFTER_S else text
