"""The events and statuses of one simulated station. No number here is a measurement."""

import math
import random
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime, timezone
from functools import cache
from typing import Any, NamedTuple

from edgesound.protocol.clip_names import build_clip_name
from edgesound.protocol.events import FORMAT_VERSION, encode_json
from edgesound.protocol.parsing import Message, parse_message
from edgesound.protocol.timestamps import format_time
from edgesound.schedule.hours import DAY_S
from edgesound.schedule.resolver import compute_sunrise_and_sunset
from edgesound_gateway.demo.synthetic_audio import CLIP_OFFSET_S
from edgesound_gateway.store import SLOT_S

MODEL = "simulated"
_SUN_POSITION = 48.4, 2.65
_CLIP_PROBABILITY = 0.06  # for the commonest species; rarer ones have a higher one
_STATUS_INTERVAL_S = 2 * SLOT_S


class SimulatedSpecies(NamedTuple):
    label: str
    common_name: str
    abundance: float  # about the detections per hour at its peak
    is_nocturnal: bool = False
    arrival_days_ago: float = math.inf


SPECIES = (
    SimulatedSpecies("Erithacus rubecula", "European Robin", 6),
    SimulatedSpecies("Parus major", "Great Tit", 3.5),
    SimulatedSpecies("Turdus merula", "Eurasian Blackbird", 3),
    SimulatedSpecies("Troglodytes troglodytes", "Eurasian Wren", 2.4),
    SimulatedSpecies("Fringilla coelebs", "Common Chaffinch", 2),
    SimulatedSpecies("Turdus philomelos", "Song Thrush", 2.5, arrival_days_ago=17),
    SimulatedSpecies("Strix aluco", "Tawny Owl", 1.6, is_nocturnal=True),
    SimulatedSpecies("Sitta europaea", "Eurasian Nuthatch", 1.2),
    SimulatedSpecies("Dendrocopos major", "Great Spotted Woodpecker", 0.9),
    SimulatedSpecies("Certhia brachydactyla", "Short-toed Treecreeper", 0.6, arrival_days_ago=26),
    SimulatedSpecies("Lullula arborea", "Wood Lark", 0.9, arrival_days_ago=9),
    SimulatedSpecies("Dryocopus martius", "Black Woodpecker", 0.25, arrival_days_ago=22),
    SimulatedSpecies("Asio otus", "Long-eared Owl", 0.15, True, arrival_days_ago=13),
    SimulatedSpecies("Grus grus", "Common Crane", 0.5, arrival_days_ago=2),
)


class Fault(NamedTuple):
    code: str
    start_days_ago: float
    end_days_ago: float | None  # None if it is open
    idle_models: tuple[str, ...] = ()


@dataclass(frozen=True)
class StationScenario:
    name: str
    position: tuple[float, float]
    faults: tuple[Fault, ...] = ()
    battery_drop_percent: float = 0  # over the last ten days
    silent_days: float = 0


@cache
def _get_sun_times_s(day_number: int) -> tuple[float, float]:
    day = datetime.fromtimestamp(day_number * DAY_S, timezone.utc).date()
    return compute_sunrise_and_sunset(day, *_SUN_POSITION)


def _compute_activity(time_s: float) -> tuple[float, float]:
    """The relative activity of diurnal and of nocturnal species."""
    sunrise_s, sunset_s = _get_sun_times_s(int(time_s // DAY_S))

    def compute_peak(center_s: float, width_s: float) -> float:
        return math.exp(-(((time_s - center_s) / width_s) ** 2))

    is_day = sunrise_s < time_s < sunset_s
    diurnal = compute_peak(sunrise_s + 900, 4200) + 0.3 * compute_peak(sunset_s - 900, 3000)
    nocturnal = 0 if is_day else 0.2 + compute_peak(sunset_s + 5400, 4000)
    return diurnal + 0.16 * is_day, nocturnal


def _is_raining(time_s: float) -> bool:
    """The same for all stations."""
    return random.Random(int(time_s // (DAY_S / 3))).random() < 0.12


class SimulatedStation:
    def __init__(self, scenario: StationScenario, start_s: float, now_s: float) -> None:
        self.scenario = scenario
        self.end_s = now_s - scenario.silent_days * DAY_S
        self.messages: list[Message] = []
        self._start_s, self._now_s = start_s, now_s
        self._rng = random.Random(scenario.name)
        self._log = f"{self._rng.getrandbits(64):016x}"
        self._habitat_factors = [self._rng.uniform(0.3, 1.6) for _ in SPECIES]
        self._open_episodes: list[str] = []

    def generate_slot_events(self) -> None:
        """One summary for each half hour, where a recorder has one a minute, and detections."""
        for slot in range(int(self._start_s // SLOT_S), int(self.end_s // SLOT_S)):
            time_s = slot * SLOT_S
            idle_models = {m for fault in self._list_faults(time_s) for m in fault.idle_models}
            by_model = {m: 0 if m in idle_models else SLOT_S for m in ("birdnet", "cnn10")}
            activity, is_raining = _compute_activity(time_s + SLOT_S / 2), _is_raining(time_s)
            self._add_summary(time_s, by_model, activity[0], is_raining=is_raining)
            if by_model["birdnet"]:
                self._add_detections(time_s, activity, 0.3 if is_raining else 1)
        for fault in self.scenario.faults:
            start_s = self._now_s - fault.start_days_ago * DAY_S
            end_days_ago = fault.end_days_ago
            end_s = None if end_days_ago is None else self._now_s - end_days_ago * DAY_S
            self._add_episode("fault", start_s, end_s, "cleared", code=fault.code)

    def add_alert(self, rule: str, start_s: float, duration_s: float | None, score: float) -> None:
        """The alert stays open if `duration_s` is None."""
        self._add_episode(
            "alert",
            start_s,
            None if duration_s is None else start_s + duration_s,
            "quiet",
            label=rule,
            score=score,
            model=MODEL,
            confidence="likely" if score > 0.7 else "possible",
            count=2 if rule == "gunshot" else None,
            clip=build_clip_name(self.scenario.name, rule, start_s, "alert", score),
            clip_offset_s=CLIP_OFFSET_S,
        )

    def generate_statuses(self, settings_version: str) -> Iterator[Message]:
        """Call this after all events are added. The last status is the current one."""
        past_times_s = range(int(self._start_s), int(self.end_s), _STATUS_INTERVAL_S)
        extent = {"log": self._log, "first": 1} | dict.fromkeys(
            ("last", "sent"), len(self.messages)
        )
        current_fields = {
            "position": self.scenario.position,
            "faults": [fault.code for fault in self._list_faults(self.end_s)],
            "open_episodes": self._open_episodes,
            "disk_free_mb": self._rng.randrange(18_000, 27_000),
            "temperature_c": self._rng.randrange(24, 38),
            "remote": {"settings": settings_version, "counter": 0, "clips": True},
            "settings": {"threshold": 0.5, "rules": {"chainsaw": [0.4, 4], "gunshot": [0.5, 0]}},
            # No further status follows, and a long interval keeps the station from being silent.
            "heartbeat_s": 0 if self.scenario.silent_days else DAY_S,
        }
        for time_s in (*past_times_s, self.end_s):
            fields = {"time": format_time(time_s), "battery_percent": self._compute_charge(time_s)}
            is_current = time_s == self.end_s
            yield self._build_message(
                "status", extent | fields | (current_fields if is_current else {})
            )

    def _compute_charge(self, time_s: float) -> int:
        days = time_s / DAY_S
        cycle = 7 * math.cos(2 * math.pi * (days - 0.65)) + 5 * math.sin(days / 1.7)
        progress = max(0, 1 - (self.end_s - time_s) / (10 * DAY_S))
        return round((85 + cycle) * (1 - progress * self.scenario.battery_drop_percent / 100))

    def _list_faults(self, time_s: float) -> list[Fault]:
        days_ago = (self._now_s - time_s) / DAY_S
        faults = self.scenario.faults
        return [f for f in faults if f.start_days_ago >= days_ago >= (f.end_days_ago or 0)]

    def _add_summary(
        self, time_s: float, by_model: dict[str, int], activity: float, *, is_raining: bool
    ) -> None:
        rng, usable_s = self._rng, max(by_model.values())
        fields: dict[str, Any] = {"position": self.scenario.position, "duration_s": SLOT_S}
        fields["effort"] = {"usable_s": usable_s, "by_model": by_model}
        if usable_s:
            leq_db = round(-58 + 9 * activity + 12 * is_raining + rng.gauss(0, 1.5), 1)
            fields["levels"] = {"unit": "dBFS", "leq_db": leq_db, "lmax_db": leq_db + 14}
        if by_model["cnn10"]:
            fields["classes"] = {
                "anthropophony": {"active": rng.random() < 0.03 + 0.2 * (activity > 0.1)},
                "biophony": {"active": rng.random() < 0.2 + 4 * activity - 0.5 * is_raining},
                "geophony": {"active": is_raining or rng.random() < 0.04},
            }
        self._add_event("summary", time_s, fields)

    def _add_detections(self, time_s: float, activity: tuple[float, float], factor: float) -> None:
        rng, days_ago = self._rng, (self._now_s - time_s) / DAY_S
        for species, habitat_factor in zip(SPECIES, self._habitat_factors, strict=True):
            if days_ago > species.arrival_days_ago:
                continue
            mean_count = species.abundance / 2 * activity[species.is_nocturnal] * habitat_factor
            for _ in range(int(mean_count * factor * rng.uniform(0.5, 1.5) + rng.random())):
                start_s = time_s + rng.randrange(SLOT_S - 3)
                score = round(rng.triangular(0.5, 0.995, 0.55), 3)
                fields = {"label": species.label, "common_name": species.common_name}
                details: dict[str, Any] = {"score": score, "threshold": 0.5, "model": MODEL}
                details |= {"duration_s": 3, "range": "unexpected" if score < 0.51 else "expected"}
                if rng.random() < _CLIP_PROBABILITY * math.sqrt(6 / species.abundance) / 2:
                    name = self.scenario.name
                    details["clip"] = build_clip_name(name, species.label, start_s, "clip", score)
                    details["clip_offset_s"] = CLIP_OFFSET_S
                self._add_event("detection", start_s, fields | details)

    def _add_episode(
        self, kind: str, start_s: float, end_s: float | None, reason: str, **fields: object
    ) -> None:
        if start_s < self._start_s:
            return
        episode = f"{self._rng.getrandbits(64):016x}"
        self._add_event(kind, start_s, fields | {"episode": episode, "state": "open"})
        if end_s is None:
            self._open_episodes.append(episode)
        else:
            closing = {"state": "closed", "reason": reason, "duration_s": round(end_s - start_s, 3)}
            self._add_event(kind, start_s, fields | {"episode": episode} | closing)

    def _add_event(self, kind: str, start_s: float, fields: dict[str, Any]) -> None:
        seq = len(self.messages) + 1
        header = {"v": FORMAT_VERSION, "kind": kind, "station": self.scenario.name}
        header |= {"log": self._log, "seq": seq, "id": f"{self._log}-{seq}", "boot": self._log}
        header |= {"start": format_time(start_s), "clock": "synced"}
        header["mono_s"] = round(start_s - self._start_s, 3)
        if "duration_s" in fields:
            header["end"] = format_time(start_s + fields["duration_s"])
        self.messages.append(self._build_message(kind, header | fields))

    def _build_message(self, kind: str, fields: dict[str, Any]) -> Message:
        topic = f"edgesound/{self.scenario.name}/{kind}"
        return parse_message(topic, encode_json(fields).encode())
