"""Classifiers with fixed logits, for long simulations that do not depend on the audio."""

from dataclasses import replace
from itertools import cycle

import numpy as np

from edgesound.detect.species_table import SpeciesTable
from edgesound.models.base_classifier import BaseClassifier
from edgesound.models.windowed_stream import WindowedStream


class FakeSpeciesClassifier(BaseClassifier):
    """Has BirdNET's id and window, and returns the rows of `logit_rows` in a cycle."""

    name = "recorded"
    architecture = "birdnet"
    roles = frozenset({"species", "speech"})
    rate_hz = 48_000
    window_s = 3.0
    min_window_s = 1.0
    labels = ["Strix aluco", "Human vocal"]
    speech_labels = ["Human vocal"]
    non_species_labels = frozenset(speech_labels)

    def __init__(self, logit_rows=((-9.0, -9.0),)):
        self._logit_rows = cycle(np.array(logit_rows, np.float32))

    def classify_window(self, samples):
        return next(self._logit_rows), None

    def open_stream(self, rate_hz, specs, origin_s=0):
        return WindowedStream(self, self.classify_window, rate_hz, specs, origin_s)


def replace_species_classifier(
    classifiers, logit_rows=((-9.0, -9.0),), *, keep_soundscape=False, **changes
):
    """Return `classifiers` with a FakeSpeciesClassifier, which by default is the only one."""
    fake = FakeSpeciesClassifier(logit_rows)
    species = SpeciesTable(fake.name, fake.labels, ["Tawny Owl", "Human"], np.array([0.5, 1]))
    by_id = {fake.architecture: fake}
    if keep_soundscape:
        by_id |= {key: classifiers.by_id[key] for key in classifiers.find_ids("soundscape")}
    else:
        changes = {"classes": [], "rules": []} | changes
    return replace(classifiers, by_id=by_id, species=species, **changes)
