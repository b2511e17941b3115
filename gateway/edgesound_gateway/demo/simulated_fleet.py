"""Fills a database with a simulated fleet: events, incidents, verdicts, settings and clips."""

import random
import secrets
import time
from operator import attrgetter
from pathlib import Path

from edgesound.config.overlay import compute_settings_version
from edgesound.protocol.events import AlertEvent, DetectionEvent, ScoredEvent
from edgesound.schedule.hours import DAY_S
from edgesound_gateway.demo.simulated_station import Fault, SimulatedStation, StationScenario
from edgesound_gateway.demo.synthetic_audio import generate_clip
from edgesound_gateway.store import (
    ClipFiles,
    Database,
    Repositories,
    ReviewChange,
    StoredEvent,
    Verdict,
    compute_alert_id,
)

NOTICE = (
    "Demo: stations named sim-… are simulated. Their data is not real, and they answer no request."
)
TIMEZONE = "Europe/Paris"

_BOTH_MODELS = "birdnet", "cnn10"
_SCENARIOS = (
    StationScenario(
        "sim-oak",
        (48.412, 2.641),
        (Fault("no_microphone", 19.6, 17.9, _BOTH_MODELS), Fault("behind", 6.4, 5.7, ("birdnet",))),
    ),
    StationScenario("sim-ash", (48.419, 2.655), (Fault("silence", 0.4, None, _BOTH_MODELS),)),
    StationScenario("sim-elm", (48.403, 2.662), (Fault("battery_low", 1.3, None, ("cnn10",)),), 80),
    StationScenario("sim-fen", (48.388, 2.618), (Fault("clipping", 11.2, 10.9, _BOTH_MODELS),)),
    StationScenario("sim-yew", (48.431, 2.607), battery_drop_percent=95, silent_days=3.2),
    StationScenario("sim-fir", (48.394, 2.697)),
)
# Rule, days ago, duration in seconds (None if open), score, stations, and verdict with its note.
_Outcome = tuple[Verdict, str] | None
_INCIDENTS: tuple[tuple[str, float, int | None, float, tuple[str, ...], _Outcome], ...] = (
    ("chainsaw", 24.2, 840, 0.91, ("sim-fen",), ("confirmed", "Two oaks felled by the track.")),
    ("gunshot", 15.7, 3, 0.58, ("sim-yew",), ("rejected", "A branch breaking in the wind.")),
    ("gunshot", 8.1, 3, 0.88, ("sim-oak", "sim-ash"), ("confirmed", "Cartridges found.")),
    ("chainsaw", 3.9, 45, 0.52, ("sim-fir",), ("rejected", "A motorbike on the road.")),
    ("gunshot", 0.2, 3, 0.83, ("sim-oak", "sim-elm"), None),
    ("chainsaw", 0.004, None, 0.94, ("sim-fen",), None),
)
_SENT_SETTINGS = "alerts:\n  chainsaw:\n    open_score: 0.4\n"
_REVIEWER = "Simulated ranger"
_REVIEWED_FRACTION = 0.7  # of the detections with a clip
_BATCH_SIZE = 2_000


def populate_simulated_fleet(
    database: Database, clips_directory: Path, day_count: int = 30
) -> None:
    """The last `day_count` days, through the gateway's normal ingestion."""
    now_s = time.time()
    start_s = now_s - day_count * DAY_S
    stations = {s.name: SimulatedStation(s, start_s, now_s) for s in _SCENARIOS}
    for station in stations.values():
        station.generate_slot_events()
    for rule, days_ago, duration_s, score, names, _ in _INCIDENTS:
        for index, name in enumerate(names):
            alert_s = now_s - days_ago * DAY_S + 3 * index
            stations[name].add_alert(rule, alert_s, duration_s, round(score - 0.2 * index, 2))
    with database.begin_write() as repositories:
        events = _ingest_stations(repositories, list(stations.values()))
        events_with_clip = [event for event in events if event.body.clip]
        _write_clips(repositories, ClipFiles(clips_directory, database), events_with_clip)
        _review_detections(repositories, events_with_clip)
        _review_incidents(repositories, events_with_clip, now_s)
        for name in stations:
            number = repositories.requests.add_request(name, "settings", _SENT_SETTINGS)
            repositories.requests.set_state(number, "done", None)


def write_station_keys(keys_directory: Path) -> None:
    """Without a key, the gateway refuses to queue settings for a station."""
    for scenario in _SCENARIOS:
        (keys_directory / f"{scenario.name}.key").write_text(secrets.token_hex(32))


def _ingest_stations(
    repositories: Repositories, stations: list[SimulatedStation]
) -> list[StoredEvent]:
    ingest_messages, events = repositories.events.ingest_messages, []
    statuses = [
        list(s.generate_statuses(compute_settings_version(_SENT_SETTINGS))) for s in stations
    ]
    for station, station_statuses in zip(stations, statuses, strict=True):
        ingest_messages(station_statuses, station.end_s)  # Alerts are grouped by these positions.
    messages = [message for station in stations for message in station.messages]
    messages.sort(key=attrgetter("body.start"))
    for index in range(0, len(messages), _BATCH_SIZE):
        events += ingest_messages(messages[index : index + _BATCH_SIZE], stations[0].end_s).events
    for station, station_statuses in zip(stations, statuses, strict=True):
        ingest_messages(station_statuses[-1:], station.end_s)  # This sets the last contact.
    return events


def _write_clips(
    repositories: Repositories, clip_files: ClipFiles, events: list[StoredEvent]
) -> None:
    paths_by_label: dict[str, Path] = {}
    for body in (event.body for event in events):
        if isinstance(body, ScoredEvent) and body.clip:
            path = clip_files.get_path(body.station, body.clip)
            path.parent.mkdir(parents=True, exist_ok=True)
            if (first_path := paths_by_label.setdefault(body.label, path)) is path:
                path.write_bytes(generate_clip(body.label))
            elif not path.exists():  # An alert's two events share a clip.
                path.hardlink_to(first_path)
            repositories.clips.mark_stored(body.station, body.clip)


def _review_detections(repositories: Repositories, events: list[StoredEvent]) -> None:
    rng = random.Random(0)
    by_verdict: dict[str, list[StoredEvent]] = {"confirmed": [], "rejected": []}
    for event in events[: int(len(events) * _REVIEWED_FRACTION)]:
        if isinstance(event.body, DetectionEvent):
            is_correct = event.body.score > rng.gauss(0.55, 0.08)
            by_verdict["confirmed" if is_correct else "rejected"].append(event)
    for verdict, detections in by_verdict.items():
        repositories.reviews.apply_change(detections, ReviewChange(verdict, author=_REVIEWER))


def _review_incidents(repositories: Repositories, events: list[StoredEvent], now_s: float) -> None:
    outcomes = {days_ago: outcome for _, days_ago, *_, outcome in _INCIDENTS}
    for event in events:
        body, days_ago = event.body, round((now_s - (event.start_s or 0)) / DAY_S, 3)
        if isinstance(body, AlertEvent) and (outcome := outcomes.pop(days_ago, None)):
            alert_id, (verdict, note) = compute_alert_id(body.station, body.episode), outcome
            append_entry = repositories.incidents.append_entry
            append_entry(alert_id, "incident", "acknowledgement", author=_REVIEWER)
            append_entry(
                alert_id, "incident", "verdict", note=note, author=_REVIEWER, verdict=verdict
            )
