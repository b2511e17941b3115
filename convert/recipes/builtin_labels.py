"""The label tables of the built-in models, and their splits by source recording.

Source labels are mapped to kinds of sound and to the three classes; that mapping is
model-labelled. nips4b, vietnam_continuous and sapsucker are never read here.
"""

import csv
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np

from edgesound.audio.files import AudioFile
from edgesound.common.atomic_output import open_atomically
from edgesound.models import gunshot_features
from edgesound.models.cnn10_trunk import RATE_HZ
from edgesound.protocol.events import SOUND_CLASSES
from edgesound_convert.labelled.label_names import SILENCE
from edgesound_convert.labelled.recordings import TEST, TRAIN, VALIDATION, Annotation, Recording
from edgesound_convert.labelled.splits import assign_splits
from edgesound_convert.train.gunshot_examples import SHOT_DURATION_S, locate_onset_s
from edgesound_convert.train.teachers import load_teacher

ANTHROPOPHONY, BIOPHONY, GEOPHONY = SOUND_CLASSES
MACHINES = "chainsaw", "aircraft", "siren", "vehicle"
FIELD_SETS = (
    "belize", "vietnam", "kenya", "fsc22", "esc50", "urbansound8k", "fleurs", "speechocean762",
)  # fmt: skip
VALIDATION_FRACTION = 0.15
_MIN_VALIDATED_KIND = 12  # recordings; rarer kinds are needed for training

# Each kind of sound, with the source labels that differ from its name.
_SYNONYMS = {
    "gunshot": "gun_shot gunshots",
    "engine": "car_engine engine_idling vehicleengine motorcycle car_passing passing_vehicle",
    "talk": "speaking person_talking people_talking distant_talking child",
    "read_speech": "speech",
    "bird": "birds birdchirping chirping_birds",
    "dog": "dog_bark",
    "crickets": "summer_night",
    "insects": "insect",
    "fire": "crackling_fire fireplace",
    "fireworks": "firework",
    "thunderstorm": "thunder storm",
    "sea_waves": "waves",
    "water_drops": "waterdrops",
    "axe": "woodchop cutting_wood",
    "hand_saw": "handsaw",
    "footsteps": "person_walking",
    "music": "guitar jazz_guitar piano street_music",
    "crowd": "crowd_cheering coffee_shop",
    "forest": "noise",
}
_KINDS = {name: kind for kind, names in _SYNONYMS.items() for name in names.split()}
_ANIMALS = """bird cat cow crickets crow dog frog hen insects lion livestock pig rooster sheep
    squirrel wingflaping wolfhowl""".split()  # noqa: SIM905
_WEATHER = """fire flowing_water rain sea_waves thunderstorm treefalling water_drops
    wind""".split()  # noqa: SIM905
_PARENTS = {
    "airplane": "aircraft", "helicopter": "aircraft", "engine": "vehicle",
    "talk": "speech", "read_speech": "speech",
}  # fmt: skip
# Labels that a kind neither confirms nor excludes.
_UNCERTAIN = {
    "fireworks": ["gunshot"], "children_playing": ["speech", "talk"], "crowd": ["speech", "talk"],
    "laughing": ["speech"], "music": ["speech"], "crying_baby": ["speech"],
    "siren": ["vehicle", "engine"], "train": ["vehicle"], "car_horn": ["vehicle", "engine"],
    "generator": ["vehicle", "engine"], "city": ["vehicle", "engine", "speech"],
    "air_conditioner": ["vehicle"], "jackhammer": ["vehicle"], "thunderstorm": ["rain"],
}  # fmt: skip
_NATURE = BIOPHONY, GEOPHONY, "bird", "crickets", "insects", "frog", "wind", "rain"
_SHOT_SETS = "belize", "vietnam"
_DOUBTFUL_IN_KENYA = "Chainsaw", "Vehicle", "Moving vehicle", "Engine"


def read_rows(path: Path) -> list[dict[str, str]]:
    with path.open(encoding="utf-8") as file:
        return list(csv.DictReader(file))


def read_audio(path: Path, rate_hz: int = RATE_HZ) -> np.ndarray:
    with AudioFile(path) as audio:
        return np.concatenate(list(audio.read_resampled(rate_hz)))


def get_kind(source_label: str) -> str:
    name = source_label.casefold().replace(" ", "_")
    return _KINDS.get(name, name)


def get_labels(kind: str) -> set[str]:
    """Return the kind, its alert label if any, and its class."""
    if kind in (SILENCE, "forest"):
        return {kind}
    sound_class = BIOPHONY if kind in _ANIMALS else GEOPHONY if kind in _WEATHER else ANTHROPOPHONY
    return {kind, _PARENTS.get(kind, kind), sound_class}


def _build_recording(path: Path, kind: str, site: str, split: str) -> Recording:
    annotations = set(map(Annotation, get_labels(kind)))
    if kind == "gunshot":  # Splits and the gunshot network balance these three sources.
        region = site.partition(":")[0]
        annotations.add(Annotation(f"gunshot_{region if region in _SHOT_SETS else 'near'}"))
    uncertain = set(_UNCERTAIN.get(kind, ()))
    return Recording(
        path, annotations, uncertain, site=site, split=split, is_ambience=kind == "rain"
    )


def _label_events(directory: Path) -> Iterator[Recording]:
    for row in read_rows(directory / "labels.csv"):
        upload = re.search(r"\d{4,}|(?<=-\d-)\d+", row["file"])
        site = f"freesound:{upload[0]}" if upload else row["file"]
        yield _build_recording(directory / row["file"], get_kind(row["label"]), site, row["split"])


def _label_field_set(directory: Path) -> Iterator[Recording]:
    for row in read_rows(directory / "labels.csv"):
        if directory.name == "kenya" and row["label"] in _DOUBTFUL_IN_KENYA:
            continue
        path, kind = directory / row["file"], get_kind(row["label"])
        recording = _build_recording(path, kind, row["source_id"], row["split"])
        if directory.name in (*_SHOT_SETS, "kenya"):  # Only one sound was labelled.
            recording.uncertain_labels |= {*_NATURE, SILENCE, "forest"}
        if directory.name == "kenya":  # Its recordists often talk.
            recording.uncertain_labels |= {ANTHROPOPHONY, "speech", "talk", "footsteps"}
            recording.is_ambience = kind in ("bird", "wind", "flowing_water", "crickets")
        elif kind == "forest":
            recording.is_ambience = True
        elif directory.name in _SHOT_SETS:
            onset_s = locate_onset_s(read_audio(path, gunshot_features.RATE_HZ))
            recording.annotations = {
                Annotation(label, onset_s, onset_s + SHOT_DURATION_S) for label in recording.labels
            }
        yield recording


def _label_focal(directory: Path) -> Iterator[Recording]:
    for row in read_rows(directory / "labels.csv"):
        recording = _build_recording(directory / row["file"], "bird", row["file"], TRAIN)
        yield replace(recording, uncertain_labels={*_NATURE, "forest"}, is_ambience=True)


def _label_ambience(directory: Path, yamnet: Path) -> Iterator[Recording]:
    """Model-labelled by YAMNet. Labels with an ambiguous score are marked uncertain."""
    teacher = load_teacher(str(yamnet), directory)
    for path in sorted(directory.glob("*.ogg")):
        scores = teacher.score(read_audio(path))
        bio, geo = (scores[i].max() for i in teacher.get_label_indices([BIOPHONY, GEOPHONY]))
        labels = ["forest"] + [BIOPHONY, "bird"] * bool(bio > 0.19) + [GEOPHONY] * bool(geo > 0.19)
        uncertain = {GEOPHONY, "wind", "rain", SILENCE, *(_NATURE if bio > 0.05 else ())}
        if max(bio, geo) < 0.05:
            labels, uncertain = ["forest", SILENCE], set()
        annotations = set(map(Annotation, labels))
        yield Recording(path, annotations, uncertain, site=path.name, split=TRAIN, is_ambience=True)


def label_recordings(data: Path) -> list[Recording]:
    """Return all recordings. No source recording is in two splits, even across data sets."""
    recordings = [
        *_label_events(data / "events"),
        *(r for name in FIELD_SETS for r in _label_field_set(data / "field" / name)),
        *_label_focal(data / "focal"),
        *_label_ambience(data / "ambience", data / "audioset" / "yamnet.tflite"),
    ]
    test_sites = {r.site for r in recordings if r.split == TEST}
    recordings = [r for r in recordings if r.split == TEST or r.site not in test_sites]
    counts = Counter(label for r in recordings if r.split == TRAIN for label in r.labels)
    rare_sites = {
        r.site for r in recordings if min(counts[n] for n in r.labels) < _MIN_VALIDATED_KIND
    }
    candidates = [r for r in recordings if r.split == TRAIN and r.site not in rare_sites]
    assign_splits(candidates, {VALIDATION: VALIDATION_FRACTION})
    return recordings


def write_table(recordings: list[Recording], path: Path) -> None:
    with open_atomically(path, newline="") as file:
        writer = csv.writer(file)
        writer.writerow(["file", "labels", "unsure", "start_s", "end_s", "site", "split"])
        for r in recordings:
            first = min(r.annotations)
            times = (round(first.start_s, 3), round(first.end_s, 3)) if first.is_timed else ("", "")
            labels = (
                ";".join(sorted(names)) for names in (r.labels, r.uncertain_labels - r.labels)
            )
            writer.writerow([r.path.resolve(), *labels, *times, r.site, r.split])
