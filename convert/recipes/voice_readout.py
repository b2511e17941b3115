"""Fit the voice detector's readout: `python convert/recipes/voice_readout.py DATA`.

DATA holds `events/` and `field/`. Only train splits are read. The threshold comes from
cross-validation by source recording.
"""

import csv
import sys
import zlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import soxr
from sklearn.linear_model import LogisticRegression

from edgesound.audio.files import AudioFile
from edgesound.models import vad
from edgesound.models.silero import RATE_HZ, SileroNetwork

FIELD_SETS = "fleurs", "speechocean762", "fsc22", "esc50", "urbansound8k", "vietnam", "kenya"
MURMUR_LABELS = {"Speaking", "Person talking", "People talking", "Distant talking"}
# These may contain speech, so they are neither positives nor negatives.
AMBIGUOUS_LABELS = {
    "laughing", "children_playing", "street_music", "crying_baby", "sneezing", "coughing",
    "crowd_cheering", "coffee_shop", "city",
}  # fmt: skip
BACKGROUND_LABELS = {
    "rain", "Rain", "wind", "Wind", "noise", "crickets", "Insect", "sea_waves", "Fire", "frog",
    "Frog",
}  # fmt: skip
LOUD_LABELS = {"Chainsaw", "chainsaw", "Generator", "Helicopter", "VehicleEngine"}
FOLD_COUNT = 4
MIXTURE_COUNT = 2400
FALSE_POSITIVE_RATE = 0.04  # among the clips of FSC22 and ESC-50, which are the hardest


@dataclass(frozen=True)
class Clip:
    dataset: str
    label: str
    fold: int
    samples: np.ndarray


@dataclass(frozen=True)
class Example:
    clip: Clip
    has_speech: bool
    stages: list[np.ndarray]  # the features of each stage
    training_windows: np.ndarray


def read_clips(data: Path) -> Iterator[Clip]:
    rows = []
    for directory in (data / "events", *(data / "field" / name for name in FIELD_SETS)):
        with (directory / "labels.csv").open(encoding="utf-8") as file:
            rows += [
                (directory, row, row.get("source_id") or row["file"].rsplit("-", 1)[0])
                for row in csv.DictReader(file)
            ]
    test_sources = {source for _, row, source in rows if row["split"] == "test"}
    for directory, row, source in rows:
        label = row["label"]
        # Speech is often present in Kenya's other clips.
        is_ambiguous = directory.name == "kenya" and label not in MURMUR_LABELS
        if source in test_sources or is_ambiguous or label in AMBIGUOUS_LABELS:
            continue
        with AudioFile(directory / row["file"]) as audio:
            samples = np.concatenate(list(audio.read_resampled(RATE_HZ)))
        samples = samples[: RATE_HZ * (20 if label == "speech" else 6)]
        yield Clip(directory.name, label, zlib.crc32(source.encode()) % FOLD_COUNT, samples)


def normalize(samples: np.ndarray, level_db: float = 0) -> np.ndarray:
    return samples / (samples.std() + 1e-9) * 10 ** (level_db / 20)


def draw_sound(rng: np.random.Generator, clips: Sequence[Clip], fold: int, size: int) -> np.ndarray:
    candidates = [clip for clip in clips if clip.fold == fold]
    samples = candidates[rng.integers(len(candidates))].samples
    audible = np.flatnonzero(np.abs(samples) >= min(1e-4, np.abs(samples).max()))
    looped = np.resize(samples[audible[0] : audible[-1] + 1], size)
    return normalize(np.roll(looped, rng.integers(size)))


def draw_phrase(rng: np.random.Generator, clip: Clip) -> np.ndarray:
    """A word or a phrase at a random pitch, sometimes low-passed or reverberant."""
    size = round(RATE_HZ * (rng.uniform(0.5, 1) if rng.random() < 0.2 else 2))
    samples = soxr.resample(clip.samples, RATE_HZ, RATE_HZ * rng.uniform(0.8, 1.25))
    samples = np.resize(samples, max(len(samples), size + 1))
    phrase = max(
        (samples[i : i + size] for i in rng.integers(0, len(samples) - size, 3)), key=np.std
    )
    if rng.random() < 0.3:
        rate_hz = rng.uniform(2500, 8000)
        phrase = soxr.resample(soxr.resample(phrase, RATE_HZ, rate_hz), rate_hz, RATE_HZ)
    if rng.random() < 0.3:
        response = 0.05 * rng.normal(size=6000) * np.exp(-np.arange(6000) / rng.uniform(300, 1500))
        response[0] = 1
        spectrum = np.fft.rfft(phrase, 1 << 16) * np.fft.rfft(response, 1 << 16)
        phrase = np.fft.irfft(spectrum)[:size]
    return normalize(phrase)


def build_examples(clips: list[Clip]) -> Iterator[Example]:
    rng, network = np.random.default_rng(0), SileroNetwork()
    speech = [clip for clip in clips if clip.label == "speech"]
    others = [clip for clip in clips if clip.label not in {"speech", *MURMUR_LABELS}]
    backgrounds = [clip for clip in others if clip.label in BACKGROUND_LABELS]
    rain = [clip for clip in backgrounds if clip.label.casefold() == "rain"]
    loud = [clip for clip in others if clip.label in LOUD_LABELS]

    def build_example(
        clip: Clip, samples: np.ndarray, has_speech: bool, voice: np.ndarray | None = None
    ) -> Example:
        stages = list(vad.extract_features(network, samples.astype(np.float32), RATE_HZ))
        # Without `voice`, Silero's own output picks the hard negatives and the murmured words.
        salience = stages[1][:, -2:].sum(axis=1)
        if voice is not None:
            padding = vad.LEAD_CHUNKS * vad.CHUNK_SAMPLES, -len(voice) % vad.CHUNK_SAMPLES
            energies = np.pad(voice**2, padding).reshape(-1, vad.CHUNK_SAMPLES).sum(axis=1)
            salience = vad.average_windows(energies)
        windows = np.argsort(-salience)[:7]
        if voice is not None:
            windows = windows[salience[windows] > 0.3 * salience.max()]
        elif not has_speech:
            windows = np.union1d(windows, rng.integers(len(salience), size=6))
        return Example(clip, has_speech, stages, windows)

    for clip in clips:
        if clip.label != "speech":
            samples = np.resize(clip.samples, 6 * RATE_HZ)
            yield build_example(clip, samples, clip.label in MURMUR_LABELS)
    size = 5 * RATE_HZ
    for index in range(MIXTURE_COUNT):
        clip, voice = speech[index % len(speech)], None
        mixture = draw_sound(rng, rain if rng.random() < 0.4 else backgrounds, clip.fold, size)
        start = int(rng.integers(RATE_HZ, 2 * RATE_HZ))
        end = start + 2 * RATE_HZ
        if rng.random() < 0.75:
            phrase, voice = draw_phrase(rng, clip), np.zeros(size)
            ratio_db = rng.uniform(-7, 15) if rng.random() < 0.8 else 30
            gain = mixture[start:end].std() * 10 ** (ratio_db / 20)
            voice[start : start + len(phrase)] = gain * phrase
            mixture = mixture + voice
        elif rng.random() < 0.7:
            mixture += normalize(draw_sound(rng, others, clip.fold, size), rng.uniform(-5, 20))
        for span, probability in ((slice(end, None), 0.4), (slice(start), 0.2)):
            if rng.random() < probability:
                mixture[span] += normalize(draw_sound(rng, loud, clip.fold, size), 45)[span]
        yield build_example(clip, mixture * 1e-3, voice is not None, voice)


def fit_readouts(examples: Sequence[Example]) -> list[np.ndarray]:
    targets = np.concatenate([np.full(len(e.training_windows), e.has_speech) for e in examples])
    readouts = []
    for stage in range(2):
        features = np.concatenate([e.stages[stage][e.training_windows] for e in examples])
        model = LogisticRegression(alpha=1 / 0.3, max_iter=300).fit(features, targets)
        readouts.append(np.append(model.coef_, model.intercept_).astype(np.float32))
    return readouts


def cross_validate(examples: Sequence[Example]) -> np.ndarray:
    readouts = [
        fit_readouts([example for example in examples if example.clip.fold != fold])
        for fold in range(FOLD_COUNT)
    ]
    screening, final = np.transpose(
        [list(map(vad.apply_readout, e.stages, readouts[e.clip.fold])) for e in examples]
    )
    return np.where(screening < vad.SCREENING_THRESHOLD, screening, final)


def main(data: Path) -> None:
    examples = list(build_examples(list(read_clips(data))))
    scores = cross_validate(examples)
    has_speech = np.array([example.has_speech for example in examples])
    is_hard = np.array([example.clip.dataset in ("fsc22", "esc50") for example in examples])
    threshold = round(float(np.quantile(scores[is_hard & ~has_speech], 1 - FALSE_POSITIVE_RATE)), 2)
    recall, false_rate = ((scores[mask] >= threshold).mean() for mask in (has_speech, ~has_speech))
    print(f"Threshold {threshold}: recall {recall:.3f}, false positives {false_rate:.3f}")
    screening, final = fit_readouts(examples)
    np.savez(vad.READOUT_PATH, screening=screening, final=final, threshold=threshold)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
