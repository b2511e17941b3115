"""The loaded classifiers, with the settings resolved against their labels."""

import logging
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from edgesound.common.errors import ConfigError
from edgesound.config.detection import DEFAULT_ARCHITECTURES, GateSettings, SoundscapeSettings
from edgesound.detect.rules import AlertRule, describe_rule, find_label_indices, resolve_rules
from edgesound.detect.species_table import SpeciesTable, build_species_table
from edgesound.detect.summary import SoundClass
from edgesound.models.base import Classifier, Mode, Role, SupportsRangeFilter
from edgesound.models.bundle import BUILT_IN_DIRECTORY, read_manifest
from edgesound.models.registry import create_classifier, get_roles, is_installed, load_classifier
from edgesound.protocol.events import SOUND_CLASSES

log = logging.getLogger(__name__)

INSTALL_SPECIES_MODEL_HINT = (
    "Run `edgesound convert --int8 --models {}` to download and add BirdNET."
)
CONVERT_AGAIN_HINT = (
    "BirdNET runs windowed, because its bundle has no streamed graphs. Run `edgesound convert "
    "--int8 --models {}` to cut its CPU time by over half, or set `birds.mode: windowed`."
)
BUILT_IN_SOUNDSCAPE_ID = "cnn10_builtin"  # when another classifier gives the classes
_Options = dict[str, object]


@dataclass(frozen=True)
class ClassifierSet:
    settings: GateSettings
    by_id: dict[str, Classifier]  # An id is the architecture's name, or BUILT_IN_SOUNDSCAPE_ID.
    species: SpeciesTable | None
    weekly_masks: dict[int, np.ndarray]  # the labels in range; empty without a position
    classes: list[SoundClass]
    rules: list[AlertRule]
    skipped_rules: list[str]

    def find_ids(self, role: Role) -> list[str]:
        return [key for key, classifier in self.by_id.items() if role in classifier.roles]

    @property
    def species_id(self) -> str | None:
        return next(iter(self.find_ids("species")), None)

    @property
    def soundscape_id(self) -> str | None:
        """The first soundscape classifier, which gives the summary's classes."""
        return next(iter(self.find_ids("soundscape")), None)

    @property
    def alert_ids(self) -> list[str]:
        """The classifiers that run for alert rules alone, and that a rule uses."""
        used_ids = {rule.classifier_id for rule in self.rules}
        used_ids -= {self.species_id, self.soundscape_id}
        return [key for key in self.by_id if key in used_ids]

    @property
    def species_classifier(self) -> Classifier | None:
        return self.by_id[self.species_id] if self.species_id else None

    @property
    def soundscape_classifier(self) -> Classifier | None:
        return self.by_id[self.soundscape_id] if self.soundscape_id else None

    @property
    def species_mode(self) -> Mode | None:
        return self.species_classifier.mode if self.species_classifier else None

    @property
    def lacks_streamed_graphs(self) -> bool:
        """Whether BirdNET runs windowed only because its bundle predates streamed mode."""
        is_birdnet = self.species_id == DEFAULT_ARCHITECTURES["species"]
        return is_birdnet and self.species_mode != self.settings.birds.mode

    @property
    def models(self) -> list[Classifier]:
        return list(self.by_id.values())

    @property
    def names(self) -> dict[str, str]:
        """By id, the names of the classifiers that the pipeline runs."""
        ids = filter(None, [self.species_id, self.soundscape_id, *self.alert_ids])
        return {key: self.by_id[key].name for key in ids}


def load_classifier_set(
    settings: GateSettings,
    models_dir: Path,
    position: tuple[float, float] | None = None,
    threads: int = 1,
    loaded: ClassifierSet | None = None,
    *,
    quiet: bool = False,
) -> ClassifierSet:
    """Reuses the classifiers of `loaded`, which must come from the same `models_dir`."""
    by_id: dict[str, Classifier] = {}
    species, weekly_masks = None, {}
    can_reuse = loaded is not None and loaded.settings.classifiers == settings.classifiers
    reusable = dict(loaded.by_id) if loaded and can_reuse else {}
    if loaded and loaded.settings.birds.mode != settings.birds.mode:
        reusable.pop(loaded.species_id or "", None)
    for key, options in _select_architectures(settings, models_dir).items():
        mode = settings.birds.mode if "species" in get_roles(key) else None
        classifier = reusable.get(key) or create_classifier(models_dir, key, threads, options, mode)
        if "species" in classifier.roles:
            # Before any weights, which then reuse the range model's memory.
            if position and isinstance(classifier, SupportsRangeFilter):
                threshold = settings.birds.location_threshold
                weekly_masks = classifier.compute_weekly_masks(*position, threshold)
            species = build_species_table(classifier, settings.birds)
        classifier.load_weights()
        by_id[key] = classifier
    soundscape = next((c for c in by_id.values() if "soundscape" in c.roles), None)
    if not (species or soundscape):
        raise ConfigError(
            "There is no model to run: soundscape is off, and birds is off or has no model in "
            f"{models_dir}. Enable one of them."
        )
    built_in = _create_alert_classifiers(by_id, reusable, models_dir, threads) if soundscape else {}
    listed = {
        entry.type: by_id[entry.type] for entry in settings.classifiers if entry.type in by_id
    }
    rules, skipped_rules = resolve_rules(settings, listed | by_id | built_in)
    for key, classifier in built_in.items():
        if any(rule.classifier_id == key for rule in rules):
            classifier.load_weights()
            by_id[key] = classifier
    classes = _build_sound_classes(soundscape, settings.soundscape) if soundscape else []
    result = ClassifierSet(settings, by_id, species, weekly_masks, classes, rules, skipped_rules)
    if not quiet:
        _log_classifier_set(result, models_dir)
    return result


def _create_alert_classifiers(
    by_id: dict[str, Classifier], reusable: dict[str, Classifier], models_dir: Path, threads: int
) -> dict[str, Classifier]:
    """Return the default rules' classifiers that `by_id` lacks."""
    classifiers: dict[str, Classifier] = {}
    if (key := DEFAULT_ARCHITECTURES["alert"]) not in by_id:
        classifiers[key] = reusable.get(key) or create_classifier(models_dir, key, threads)
    checksum = read_manifest(BUILT_IN_DIRECTORY).checksum
    built_in = next((c for c in (by_id | reusable).values() if c.checksum == checksum), None)
    if built_in not in by_id.values():
        architecture = DEFAULT_ARCHITECTURES["soundscape"]
        classifiers[BUILT_IN_SOUNDSCAPE_ID] = built_in or load_classifier(architecture, threads)
    return classifiers


def _select_architectures(settings: GateSettings, models_dir: Path) -> dict[str, _Options]:
    """Map each architecture to load to its options. The species classifier is first."""
    listed = {entry.type: dict(entry.options) for entry in settings.classifiers}
    species = {key: listed[key] for key in listed if "species" in get_roles(key)}
    soundscape = {key: listed[key] for key in listed if "soundscape" in get_roles(key)}
    others = {key: listed[key] for key in listed if key not in species | soundscape}
    if len(species) > 1:
        raise ConfigError(
            f"classifiers: {' and '.join(species)} have the role species. List at most one."
        )
    if conflicts := sorted(species.keys() & soundscape.keys()):
        raise ConfigError(
            f"classifiers: {conflicts[0]} has the roles species and soundscape. A classifier can "
            "have only one of them, as each has its own schedule."
        )
    if not settings.birds.enabled:
        species = {}
    elif not species and is_installed(models_dir, DEFAULT_ARCHITECTURES["species"]):
        species = {DEFAULT_ARCHITECTURES["species"]: {}}
    elif not species and settings.birds.model_fields_set:
        raise ConfigError(
            f"There are settings for birds, but no BirdNET in {models_dir}. "
            + INSTALL_SPECIES_MODEL_HINT.format(models_dir)
        )
    soundscape = soundscape or {DEFAULT_ARCHITECTURES["soundscape"]: {}}
    if not settings.soundscape.enabled:
        others = {key: others[key] for key in others if "alert" not in get_roles(key)}
    return species | (soundscape if settings.soundscape.enabled else {}) | others


def _build_sound_classes(classifier: Classifier, settings: SoundscapeSettings) -> list[SoundClass]:
    names = [name for name in SOUND_CLASSES if name in classifier.thresholds]
    if missing := sorted(set(settings.thresholds) - set(names)):
        raise ConfigError(f"soundscape.thresholds: {classifier.name} has no class {missing[0]}.")
    thresholds = classifier.thresholds | settings.thresholds
    min_hits: dict[str, int] = dict(settings.count_rule.items())
    indices = {name: np.array(find_label_indices(classifier, name)) for name in names}
    return [SoundClass(n, indices[n], thresholds[n], min_hits.get(n, 1)) for n in names]


def _log_classifier_set(classifiers: ClassifierSet, models_dir: Path) -> None:
    settings = classifiers.settings
    log.info("Models: %s.", ", ".join(model.name for model in classifiers.models))
    if classifiers.lacks_streamed_graphs:
        log.info(CONVERT_AGAIN_HINT.format(models_dir))
    if settings.birds.enabled and not classifiers.species:
        log.warning("No species will be named. %s", INSTALL_SPECIES_MODEL_HINT.format(models_dir))
    for rule in classifiers.rules:
        log.info("%s", describe_rule(rule))
    if skipped := classifiers.skipped_rules:
        log.warning("Default alerts that these models cannot give: %s.", ", ".join(skipped))
    scheduled = [rule.name for rule in classifiers.rules if rule.follows_model_schedule]
    if scheduled and (settings.soundscape.hours or settings.soundscape.duty):
        log.warning(
            "Alerts that pause with soundscape.hours and soundscape.duty: %s. "
            "Set a rule's own hours, such as `00:00 to 24:00`, to keep it on.",
            ", ".join(scheduled),
        )
