"""Label tables: CSV, Raven and Kaleidoscope, identified by header, and Audacity, by layout."""

import logging
import math
import re
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from edgesound.common.errors import ConfigError
from edgesound.common.tabular import Columns, Row, has_header, read_table, read_text
from edgesound_convert.labelled.recordings import TEST, TRAIN, VALIDATION, Annotation, Recording

log = logging.getLogger(__name__)

_COLUMNS = {
    "file": ("file", "filename", "filepath", "path", "begin path", "begin file", "recording"),
    "label": (
        "scientific name", "label", "labels", "primary label", "primary", "species", "annotation",
        "class", "common name", "species code", "tag", "tags",
    ),
    "secondary": ("secondary labels", "secondary", "secondary label", "background species"),
    "unsure": ("unsure",),
    "start": ("start_s", "begin time", "start time", "start", "begin", "onset"),
    "end": ("end_s", "end time", "end", "stop"),
    "offset": ("file offset",),
    "selection": ("selection",),
    "site": ("site", "station", "location"),
    "split": ("split",),
    "review": ("review",),
    "score": ("score",),
}  # fmt: skip
_KALEIDOSCOPE_COLUMNS = {
    "file": ("in file",),
    "directory": ("folder",),
    "start": ("offset",),
    "duration": ("duration",),
    "label": ("manual id",),  # TOP1MATCH and AUTO ID are a classifier's output.
}
_SPLITS = {"": "", "training": TRAIN, "val": VALIDATION, "valid": VALIDATION, "dev": VALIDATION}
_SPLITS |= {name: name for name in (TRAIN, VALIDATION, TEST)} | {"testing": TEST}
_AUDACITY_ROW = re.compile(r"\s*\d+([.,]\d*)?\t\d+([.,]\d*)?(\t|\s*$)")


def parse_split(raw_value: str) -> str | None:
    return _SPLITS.get(raw_value.casefold())


def read_rows(path: Path, label_column: str | None) -> list[Row]:
    override = {"label": (label_column,)} if label_column else {}
    if has_header(path, _KALEIDOSCOPE_COLUMNS, ["file", "start", "duration"]):
        return _read_kaleidoscope_rows(path, _KALEIDOSCOPE_COLUMNS | override)
    columns = _COLUMNS | override
    for required in (["start", "end", "label"], ["file", "label"]):
        if has_header(path, columns, required):
            return read_table(path, columns, required)
    if has_header(path, columns, ["start", "end"]):
        expected = repr(label_column) if label_column else "label, species or annotation"
        raise ConfigError(f"{path} has no column {expected}. Name yours with --label-column.")
    lines = read_text(path).splitlines()
    if path.suffix.casefold() == ".txt" and (
        not any(map(str.strip, lines)) or any(map(_AUDACITY_ROW.match, lines))
    ):
        return list(_read_audacity_rows(path, lines))
    # A file list, optionally with splits or sites.
    return read_table(path, columns, ["file"])


def _read_kaleidoscope_rows(path: Path, columns: Columns) -> list[Row]:
    if not has_header(path, columns, ["label"]):
        raise ConfigError(
            f"{path} has no column {columns['label'][0]!r}. Name yours with --label-column."
        )
    rows, unreviewed_count = [], 0
    for row in read_table(path, columns, ["file", "start", "duration", "label"]):
        if not row.get_text("label"):
            unreviewed_count += 1
            continue
        start_s, duration_s = row.get_number("start"), row.get_number("duration")
        if start_s is None or duration_s is None or not row.get_text("file"):
            raise row.create_error("IN FILE, OFFSET and DURATION must all be given.")
        cells = {
            "file": "/".join(filter(None, map(row.get_text, ("directory", "file")))),
            "label": row.get_text("label").replace(",", ";"),
            "start": f"{start_s:f}",
            "end": f"{start_s + duration_s:f}",
        }
        rows.append(replace(row, cells=cells))
    if unreviewed_count:
        heading = columns["label"][0].upper()
        log.warning("%s: %d rows have no %s, and were skipped.", path, unreviewed_count, heading)
    return rows


def _read_audacity_rows(path: Path, lines: list[str]) -> Iterator[Row]:
    has_rows = False
    for line_number, line in enumerate(lines, start=1):
        cells = map(str.strip, line.split("\t"))
        row = Row(path, line_number, dict(zip(("start", "end", "label"), cells, strict=False)))
        if _AUDACITY_ROW.match(line):
            has_rows = True
            yield row
        elif has_rows and line.strip() and not line.startswith("\\"):  # a frequency range
            raise row.create_error(
                "an Audacity label must be start, end and name, separated by tabs."
            )


def _parse_labels(cell: str) -> list[str]:
    """Parse `a; b`, `a | b` or `['a', 'b']`."""
    parts = re.split(r"[;|]", cell)
    if cell.startswith("["):
        parts = [quoted[1] for quoted in re.findall(r"""(['"])(.*?)\1""", cell)] or (
            cell.strip("[]").split(",")
        )
    return [name for part in parts if (name := " ".join(part.split()))]


def _parse_times(row: Row) -> tuple[float, float]:
    start_s, end_s = row.get_number("start"), row.get_number("end")
    if start_s is None and end_s is None:
        return 0, math.inf
    if start_s is None or end_s is None or not 0 <= start_s <= end_s:
        raise row.create_error(
            f"start is {start_s} and end is {end_s}; give both in seconds, with "
            "0 <= start <= end, or neither."
        )
    offset_s = row.get_number("offset")  # Raven's times are cumulative across a table's files.
    return (start_s, end_s) if offset_s is None else (offset_s, offset_s + end_s - start_s)


def apply_row(row: Row, recording: Recording) -> None:
    split = parse_split(row.get_text("split"))
    if split is None:
        raise row.create_error(
            f"split is {row.get_text('split')[:40]!r}, not train, validation or test."
        )
    if split and recording.split not in ("", split):
        raise row.create_error(
            f"{recording.path.name} is in two splits, {recording.split} and {split}."
        )
    recording.split = split or recording.split
    recording.site = row.get_text("site") or recording.site
    labels, times = _parse_labels(row.get_text("label")), _parse_times(row)
    if "review" in row.cells:
        verdict = row.get_text("review").casefold()
        if verdict not in ("confirmed", "rejected", ""):
            raise row.create_error(f"review is {verdict[:40]!r}, not confirmed or rejected.")
        recording.label_scope = (recording.label_scope or set()) | set(labels if verdict else ())
        recording.score = row.get_number("score")
        labels = labels if verdict == "confirmed" else []
    recording.annotations |= {Annotation(name, *times) for name in labels}
    recording.annotations |= {
        Annotation(name, *times, True) for name in _parse_labels(row.get_text("secondary"))
    }
    recording.uncertain_labels |= set(_parse_labels(row.get_text("unsure")))
