"""Synthetic stations and their events, for the gateway's benchmark and screenshots."""

import math
import random
import sys
from collections.abc import Iterator
from itertools import count
from pathlib import Path

sys.path.append(str(Path(__file__).parents[1] / "tests"))

from edgesound.protocol.clip_names import build_clip_name
from edgesound.protocol.events import Event, Levels, assign_sequence_number
from edgesound.protocol.timestamps import format_time
from support.gateways import build_status_fields, build_summary_event
from support.samples import build_alert, build_detection, build_events

SPECIES = [(f"Avis numerus{index}", f"Bird {index}") for index in range(60)]
ALERT_LEVELS = Levels(unit="dBFS", leq_db=-31.0, lmax_db=-22.5)


def generate_position(index: int) -> list[float]:
    rng = random.Random(index)
    return [round(43.6 + rng.uniform(0, 0.03), 5), round(3.9 + rng.uniform(0, 0.07), 5)]


def generate_events(station: str, index: int, start_s: float, species=SPECIES) -> Iterator[Event]:
    """A summary and about one detection a minute, most at dawn, and an alert every few hours."""
    rng, seqs = random.Random(index), count(1)
    summary = build_summary_event(0, position=generate_position(index), station=station)
    (detection,) = build_events(build_detection(), station=station)
    weights = [1 / rank for rank in range(1, len(species) + 1)]

    def copy_event(template: Event, time_s: float, **fields: object) -> Event:
        fields |= {"start": format_time(time_s), "mono_s": time_s - start_s}
        if template.end:
            fields["end"] = format_time(time_s + template.length_s)
        draft = template.model_copy(update=fields)
        return assign_sequence_number(draft, f"{index:016x}", next(seqs))

    for time_s in count(start_s, 60):
        chorus = math.exp(-(((time_s / 3600 % 24 - 6) / 3) ** 2))
        classes = {
            name: result.model_copy(update={"active": rng.random() < chorus + 0.1})
            for name, result in summary.classes.items()
        }
        leq_db = round(-58 + 15 * chorus + rng.gauss(0, 2), 1)
        levels = summary.levels.model_copy(update={"leq_db": leq_db})
        yield copy_event(summary, time_s, classes=classes, levels=levels)
        detection_count = int(4.2 * chorus + rng.random() * 1.1)
        for label, common_name in rng.choices(species, weights, k=detection_count):
            score = round(rng.uniform(0.5, 1), 4)
            fields = {"label": label, "common_name": common_name, "score": score}
            if rng.random() < 0.2:
                fields["clip"] = build_clip_name(station, label, time_s, "clip", score)
            yield copy_event(detection, time_s + 9, **fields)
        if rng.random() < 0.005:
            alerts = (build_alert(state, levels=ALERT_LEVELS) for state in ("open", "closed"))
            for event in build_events(*alerts, station=station):
                yield copy_event(event, time_s + 20)


def build_status(index: int, last_seq: int, **fields: object) -> dict:
    defaults = {"position": generate_position(index), "battery_percent": 60 + index % 37}
    return build_status_fields(f"{index:016x}", last_seq, **defaults | fields)
