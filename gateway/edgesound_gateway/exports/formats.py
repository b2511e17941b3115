"""The export formats, and the options that each takes."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from datetime import tzinfo
from itertools import islice
from pathlib import Path
from typing import Any, cast

from edgesound.common.errors import ConfigError
from edgesound.common.export_formats import ExportFormatName
from edgesound.config.detection import BirdSettings
from edgesound_gateway.exports import csv_tables, detection_history
from edgesound_gateway.exports.clip_archive import generate_clip_archive
from edgesound_gateway.exports.darwin_core import generate_occurrences
from edgesound_gateway.exports.ebird import generate_ebird_records
from edgesound_gateway.exports.filters import ExportQuery
from edgesound_gateway.exports.jsonl import generate_jsonl
from edgesound_gateway.exports.methods import build_methods_text
from edgesound_gateway.exports.options import ExportOptions
from edgesound_gateway.exports.raven import generate_selection_table
from edgesound_gateway.store import Database

_LINES_PER_CHUNK = 1000
_SELECTION_OPTIONS = "confirmed_only", "precision"
# All three occupancy tables take these, so that one set of options gives tables that align.
_SURVEY_OPTIONS = *_SELECTION_OPTIONS, "occasion_days", "min_effort_minutes"
SPECIFIC_OPTIONS = *_SURVEY_OPTIONS, "media_url"  # Every format takes the other options.


@dataclass(frozen=True)
class ExportFormat:
    title: str
    file_name: str
    generate_content: Callable[[ExportQuery], Iterator[str] | Iterator[bytes]]
    option_names: tuple[str, ...] = _SELECTION_OPTIONS  # of SPECIFIC_OPTIONS
    media_type: str = "text/csv"
    fixed_options: Mapping[str, bool] = field(default_factory=dict)


EXPORT_FORMATS = {
    "csv": ExportFormat("Detections and alerts", "detections.csv", csv_tables.generate_event_table),
    "history": ExportFormat(
        "Detection histories, site by occasion",
        "histories.csv",
        detection_history.generate_detection_histories,
        _SURVEY_OPTIONS,
    ),
    "effort": ExportFormat(
        "Effort, site by occasion",
        "effort.csv",
        detection_history.generate_effort_table,
        _SURVEY_OPTIONS,
    ),
    "sites": ExportFormat(
        "Site covariates",
        "site-covariates.csv",
        detection_history.generate_site_table,
        _SURVEY_OPTIONS,
    ),
    "dwc": ExportFormat(
        "Darwin Core occurrences",
        "occurrence.csv",
        generate_occurrences,
        (*_SELECTION_OPTIONS, "media_url"),
    ),
    "ebird": ExportFormat(
        "eBird records of confirmed detections",
        "ebird.csv",
        generate_ebird_records,
        ("confirmed_only",),
        fixed_options={"confirmed_only": True, "include_all": False},
    ),
    "raven": ExportFormat(
        "Raven selection table",
        "selections.txt",
        generate_selection_table,
        media_type="text/tab-separated-values",
    ),
    "clips": ExportFormat(
        "Clips, as a ZIP archive", "clips.zip", generate_clip_archive, media_type="application/zip"
    ),
    "reviewed": ExportFormat(
        "Reviewed clips, for tune and train",
        "reviewed.csv",
        csv_tables.generate_reviewed_table,
        (),
        fixed_options={"include_all": True},
    ),
    "thresholds": ExportFormat(
        "Thresholds fitted to the verdicts",
        "thresholds.csv",
        csv_tables.generate_threshold_table,
        ("precision",),
    ),
    "jsonl": ExportFormat(
        "Every event, as JSONL",
        "events.jsonl",
        generate_jsonl,
        (),
        "application/x-ndjson",
        {"include_all": True},
    ),
}


class Export:
    """Raises ConfigError for invalid `options`. See `ExportQuery` for the other parameters."""

    def __init__(
        self,
        database: Database,
        format_name: str,
        options: ExportOptions,
        zone: tzinfo | None,
        clips_directory: Path,
        tuned_settings: BirdSettings | None = None,
    ) -> None:
        format_name = ExportFormatName(format_name).value
        self.format = EXPORT_FORMATS[format_name]
        option_names = self.format.option_names
        changed_names = options.list_changed_options(SPECIFIC_OPTIONS)
        unused_names = [name for name in changed_names if name not in option_names]
        if tuned_settings and not set(_SELECTION_OPTIONS) <= set(option_names):
            unused_names.append("thresholds")
        if unused_names:
            raise ConfigError(f"The {format_name} format does not take {unused_names[0]}.")
        options = options.model_copy(update=self.format.fixed_options)
        self.query = ExportQuery(database, options, zone, clips_directory, tuned_settings)

    def generate_chunks(self) -> Iterator[bytes]:
        """Errors in the options or the table's size are raised before the first chunk."""
        content: Iterator[Any] = self.format.generate_content(self.query)
        if self.format.media_type == "application/zip":
            yield from content
        while chunk := "".join(islice(content, _LINES_PER_CHUNK)):
            yield chunk.encode(errors="replace")

    def build_methods_text(self) -> str:
        has_occasions = "occasion_days" in self.format.option_names
        return build_methods_text(self.query, has_occasions=has_occasions)


def generate_export(
    database: Database,
    format_name: str,
    options: ExportOptions,
    zone: tzinfo | None,
    clips_directory: Path,
) -> Iterator[str]:
    """The lines of a text format."""
    export = Export(database, format_name, options, zone, clips_directory)
    return cast("Iterator[str]", export.format.generate_content(export.query))
