"""The HTML report of `analyze --report`."""

from collections import Counter
from typing import Any, TextIO

from edgesound.analyze.analyzer_hits import AnalyzerThreshold
from edgesound.analyze.context import AnalysisContext
from edgesound.analyze.indices_writer import IndicesWriter
from edgesound.analyze.records import AnalyzerHit
from edgesound.analyze.writers import InputFile, ResultWriter
from edgesound.detect.classifier_set import ClassifierSet
from edgesound.detect.indices import INDEX_NAMES
from edgesound.protocol.events import AlertEvent, DetectionEvent, Event, SummaryEvent
from edgesound_convert.evaluate import report
from edgesound_convert.evaluate.report import Section

_MAX_BARS = 20


class AnalysisReport(ResultWriter):
    def __init__(
        self,
        file: TextIO,
        context: AnalysisContext,
        classifiers: ClassifierSet,
        minutes: IndicesWriter,
        every_hit: AnalyzerThreshold | None,
    ) -> None:
        self._file, self._context, self._classifiers = file, context, classifiers
        self._minutes, self._every_hit = minutes, every_hit
        self._file_count, self._duration_s = 0, 0.0
        self._counts: dict[str, Counter[Any]] = {
            name: Counter()
            for name in ("species", "alerts", "likely", "classes", "detections", "effort_s")
        }
        self._max_scores: dict[tuple[str, str], float] = {}

    def begin_file(self, input_file: InputFile) -> None:
        self._file_count += 1
        self._duration_s += input_file.duration_s

    def write_event(self, event: Event, input_file: InputFile) -> None:
        counts, hour = self._counts, int(event.start[11:13]) if event.start else None
        if isinstance(event, DetectionEvent) and event.range != "unexpected":
            self._count_detection(event, hour)
        elif isinstance(event, AlertEvent) and event.state == "closed":
            counts["alerts"][event.label] += 1
            counts["likely"][event.label] += event.is_likely
        elif isinstance(event, SummaryEvent):
            counts["classes"].update({n: result.active for n, result in event.classes.items()})
            counts["classes"]["any"] += bool(event.classes)
            counts["effort_s"][hour] += round(event.effort.usable_s)

    def write_hit(self, hit: AnalyzerHit, input_file: InputFile) -> None:
        self._count_detection(hit, None)

    def _count_detection(self, detection: DetectionEvent | AnalyzerHit, hour: int | None) -> None:
        species = detection.common_name or detection.label, detection.label
        self._max_scores[species] = max(detection.score, self._max_scores.get(species, 0))
        self._counts["species"][species] += 1
        self._counts["detections"][hour] += 1

    def end_batch(self) -> None:
        gate_description = self._every_hit.describe_method() if self._every_hit else ""
        methods = report.describe_methods(
            self._context,
            self._classifiers,
            self._file_count,
            self._duration_s / 3600,
            gate_description,
            uses_file_positions=not self._every_hit,
        )
        sections = [section for section in self._build_sections() if section.rows]
        self._file.write(report.render_html("What was heard", methods, sections))

    def _build_sections(self) -> list[Section]:
        counts, has_species = self._counts, bool(self._classifiers.species_classifier)
        species = [
            (*names, n, self._max_scores[names]) for names, n in counts["species"].most_common()
        ]
        hours = [
            (hour, seconds / 60, counts["detections"][hour] * 3600 / seconds)
            for hour in range(24 * has_species)
            if (seconds := counts["effort_s"][hour])
        ]
        minute_count = counts["classes"].pop("any", 0)
        classes = [
            (name, active, active / minute_count) for name, active in counts["classes"].items()
        ]

        def draw_species(figure: Any) -> None:
            top = species[:_MAX_BARS][::-1]
            axes = figure.subplots(subplot_kw={"xlabel": "Detections"})
            axes.barh([row[0] for row in top], [row[2] for row in top])

        def draw_hours(figure: Any) -> None:
            labels = {"xlabel": "Hour, UTC", "ylabel": "Detections an hour", "xlim": (-1, 24)}
            figure.subplots(subplot_kw=labels).bar([h[0] for h in hours], [h[2] for h in hours])

        def draw_classes(figure: Any) -> None:
            axes = figure.subplots(subplot_kw={"xlabel": "Share of minutes", "xlim": (0, 1)})
            axes.barh([row[0] for row in classes], [row[2] for row in classes])

        correlations = (
            list(self._minutes.compute_correlations()) if self._context.settings.indices else []
        )
        return [
            Section(
                "Species", ["name", "label", "detections", "best score"], species, "", draw_species
            ),
            Section(
                "Time of day",
                ["hour, UTC", "minutes heard", "detections an hour"],
                hours,
                "",
                draw_hours,
            ),
            Section("Soundscape", ["class", "minutes", "share"], classes, "", draw_classes),
            Section(
                "Alerts",
                ["rule", "episodes", "likely"],
                [(name, n, counts["likely"][name]) for name, n in counts["alerts"].most_common()],
            ),
            Section(
                "Indices: Pearson's r with species richness",
                ["", "minutes", *INDEX_NAMES],
                correlations,
            ),
        ]
