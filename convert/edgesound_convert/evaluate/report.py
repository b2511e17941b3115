"""Report sections, rendered for the terminal, as JSON, or as a self-contained HTML page."""

import base64
import io
import json
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from html import escape
from importlib.metadata import version
from typing import Any

from edgesound.analyze.context import AnalysisContext
from edgesound.common.console import format_cell, print_table
from edgesound.detect.classifier_set import ClassifierSet
from edgesound.models.base import Classifier
from edgesound.models.bundle_classifier import BundleClassifier

_STYLE = """
body { font: 16px/1.5 system-ui, sans-serif; max-width: 60rem; margin: 2rem auto; padding: 0 1rem }
table { border-collapse: collapse; display: block; overflow: auto; max-height: 30rem }
th, td { padding: .15rem .7rem; text-align: right; border-bottom: 1px solid #ddd }
th { position: sticky; top: 0; background: #fff }
th:first-child, td:first-child { text-align: left }
img { max-width: 100% }
p { overflow-wrap: anywhere }
"""


@dataclass(frozen=True)
class Section:
    title: str
    headings: Sequence[str]
    rows: Sequence[Sequence[object]]
    note: str = ""
    draw: Callable[[Any], None] | None = None  # on a matplotlib figure
    is_long: bool = False  # omitted from terminal output


def print_sections(sections: Sequence[Section]) -> None:
    for section in sections:
        if not section.is_long:
            print_table(section.title, section.headings, section.rows)
            print(f"\n{section.note}" if section.note else "", end="\n" * bool(section.note))


def render_json(sections: Sequence[Section]) -> str:
    def replace_nan(cell: object) -> object:
        return None if isinstance(cell, float) and math.isnan(cell) else cell

    tables = {
        s.title: [dict(zip(s.headings, map(replace_nan, row), strict=True)) for row in s.rows]
        for s in sections
    }
    return json.dumps(tables, indent=1) + "\n"


def _render_figure(section: Section) -> str:
    import matplotlib
    from matplotlib.figure import Figure

    assert section.draw
    # Labels are literal text, not mathtext.
    with matplotlib.rc_context(
        {"text.parse_math": False, "axes.spines.top": False, "axes.spines.right": False}
    ):
        figure, svg_buffer = Figure((9, 3.6), layout="constrained"), io.BytesIO()
        section.draw(figure)
        figure.savefig(svg_buffer, format="svg")
    data = base64.b64encode(svg_buffer.getvalue()).decode()
    return f'<img alt="{escape(section.title)}" src="data:image/svg+xml;base64,{data}">'


def render_html(title: str, methods: str, sections: Sequence[Section]) -> str:
    def render_row(tag: str, cells: Sequence[object]) -> str:
        return "<tr>" + "".join(f"<{tag}>{escape(format_cell(cell))}</{tag}>" for cell in cells)

    parts = [
        '<!doctype html><html lang="en"><meta charset="utf-8">',
        '<meta name="viewport" content="width=device-width, initial-scale=1">',
        f"<title>{escape(title)}</title><style>{_STYLE}</style><h1>{escape(title)}</h1>",
        f"<h2>Methods</h2><p>{escape(methods)}</p>",
    ]
    for section in sections:
        parts += [f"<h2>{escape(section.title)}</h2><p>{escape(section.note)}</p>"]
        parts += [_render_figure(section)] if section.draw and section.rows else []
        rows = (render_row("td", row) for row in section.rows)
        parts += ["<table>", render_row("th", section.headings), *rows, "</table>"]
    return "\n".join(parts) + "\n"


def _describe_classifier(classifier: Classifier) -> str:
    if not isinstance(classifier, BundleClassifier):
        return classifier.name
    source = classifier.bundle.manifest.source_sha256
    return f"{classifier.name} (bundle SHA-256 {classifier.checksum}, source {source})"


def describe_methods(
    context: AnalysisContext,
    classifiers: ClassifierSet,
    file_count: int,
    hours: float,
    gate_description: str = "",
    *,
    uses_file_positions: bool = True,
) -> str:
    """Return a methods paragraph for a publication."""
    model_descriptions = map(_describe_classifier, classifiers.models)
    text = [
        f"{file_count} recordings ({hours:.2f} h) were analysed with "
        f"edgesound {version('edgesound')}, "
        f"using {' and '.join(model_descriptions)}."
    ]
    if classifiers.species:
        birds, week = (
            context.settings.birds,
            context.week or "that of each recording's date, if any",
        )
        pairs = zip(classifiers.species.labels, classifiers.species.thresholds, strict=True)
        species_thresholds = [
            f"{name} {threshold:g}"
            for name, threshold in pairs
            if threshold not in (1, birds.base_threshold)
        ]
        text += [
            f"BirdNET scored 3 s windows every {birds.hop_s:g} s, "
            f"in {classifiers.species_mode} mode.",
            gate_description
            or f"Scores are plain sigmoids; the threshold was {birds.base_threshold:g}"
            + f" (but {', '.join(species_thresholds)})" * bool(species_thresholds)
            + f", and a detection needed {birds.min_hits} or more overlapping hits.",
        ]
        location = context.position or "each recording's position, where one was known"
        if context.species:
            text += [f"Only {len(context.species)} listed species were expected."]
        elif not (uses_file_positions or context.position or context.sites):
            text += ["No location filter was applied."]
        else:
            threshold = birds.location_threshold
            text += [f"The location filter ({threshold:g}) used {location}; week: {week}."]
    if classifiers.classes:
        class_thresholds = (
            f"{c.name} {c.threshold:g} in {c.min_hits}" for c in classifiers.classes
        )
        text += [
            f"A class was active in a minute by its 51 windows of 10 s: "
            f"{', '.join(class_thresholds)}."
        ]
    if classifiers.rules:
        rules = (
            f"{r.name} at {r.open_score:g} for {r.min_duration_s:g} s"
            + f" (likely from {r.likely_score:g})" * (r.likely_score > r.open_score)
            for r in classifiers.rules
        )
        text += [f"Alerts opened as follows: {', '.join(rules)}."]
    return " ".join(text)
