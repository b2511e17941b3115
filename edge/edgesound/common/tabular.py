"""Reads delimited tables (CSV, TSV) as spreadsheets export them, and escapes cells for them."""

import csv
import io
import re
import unicodedata
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from edgesound.common.errors import ConfigError

MAX_BYTES = 50_000_000
_MAX_HEADER_LINE = 20  # A title and notes may precede the header.
_MAX_HEADER_LENGTH = 100_000

Columns = Mapping[str, Sequence[str]]  # each column's name, and its accepted headings


class _Header(NamedTuple):
    line_number: int
    headings: list[str]
    separator: str
    indices: dict[str, int]  # by column name


def escape_cell(value: object) -> str:
    """Prefix text that a spreadsheet would evaluate as a formula with an apostrophe."""
    text = "" if value is None else str(value)
    return f"'{text}" if isinstance(value, str) and re.match(r"\s*[=+\-@]|[\t\r]", text) else text


@dataclass(frozen=True)
class Row:
    path: Path
    line: int
    cells: dict[str, str]
    extra_cells: dict[str, str] = field(default_factory=dict)  # other columns, by their heading

    def create_error(self, cause: str) -> ConfigError:
        return ConfigError(f"{self.path}, line {self.line}: {cause}")

    def get_text(self, column: str) -> str:
        return self.cells.get(column, "")

    def get_number(self, column: str) -> float | None:
        if not (text := self.get_text(column).replace("\N{MINUS SIGN}", "-").removesuffix("°")):
            return None
        if not re.fullmatch(r"[+-]?(\d+[.,]?\d*|[.,]\d+)([eE][+-]?\d\d?)?", text):
            raise self.create_error(
                f"{column} is {text[:40]!r}, but should be a plain number, as in 43.6."
            )
        return float(text.replace(",", "."))


def read_text(path: Path) -> str:
    try:
        if path.stat().st_size > MAX_BYTES:
            raise ConfigError(f"{path} is over {MAX_BYTES // 10**6} MB. Split it.")
        return path.read_text("utf-8-sig")
    except OSError as error:
        raise ConfigError(f"Cannot read {path}: {error.strerror}. Check the path.") from None
    except UnicodeError:
        raise ConfigError(f"{path} is not UTF-8 text. Save it as CSV UTF-8.") from None


def _normalize_heading(text: str) -> str:
    """Remove case, spacing, punctuation and a unit in parentheses."""
    return re.sub(r"\(.*?\)|[\W_]", "", unicodedata.normalize("NFKC", text).casefold())


def _find_column_indices(cells: list[str], columns: Columns) -> dict[str, int]:
    normalized = [_normalize_heading(cell) for cell in cells]
    indices = {}
    for column, headings in columns.items():
        if heading := next((h for h in map(_normalize_heading, headings) if h in normalized), None):
            indices[column] = normalized.index(heading)
    return indices


def _find_header(text: str, columns: Columns, required: Sequence[str]) -> _Header | None:
    """Return the line and separator that match the most columns, including all `required`."""
    lines = text.split("\n", _MAX_HEADER_LINE)[:_MAX_HEADER_LINE]
    headers = [
        _Header(line_number, cells, separator, indices)
        for line_number, line in enumerate(lines, start=1)
        for separator in ",;\t|"
        for cells in csv.reader(
            [line[:_MAX_HEADER_LENGTH]], delimiter=separator, skipinitialspace=True
        )
        if (indices := _find_column_indices(cells, columns)).keys() >= set(required)
    ]
    return max(
        headers,
        key=lambda header: (len(header.indices), len(header.headings), -header.line_number),
        default=None,
    )


def has_header(path: Path, columns: Columns, required: Sequence[str]) -> bool:
    return _find_header(read_text(path).replace("\0", ""), columns, required) is not None


def read_table(path: Path, columns: Columns, required: Sequence[str]) -> list[Row]:
    """Return the non-empty rows below the header line, which must name the `required` columns."""
    text = read_text(path)
    try:
        if not (header := _find_header(text, columns, required)):
            expected = ", ".join(columns[column][0] for column in required)
            raise ConfigError(f"{path} has no header line with the columns {expected}.")
        header_line, headings, separator, indices = header
        extra_indices = {
            heading.strip(): index
            for index, heading in enumerate(headings)
            if heading.strip() and index not in indices.values()
        }
        source = io.StringIO("".join(text.split("\n", header_line)[header_line:]))
        reader, rows = csv.reader(source, delimiter=separator, skipinitialspace=True), []
        for cells in reader:
            cells_by_column = {
                name: cells[index].strip() for name, index in indices.items() if index < len(cells)
            }
            extra_cells = {
                heading: cells[index].strip() if index < len(cells) else ""
                for heading, index in extra_indices.items()
            }
            row = Row(path, header_line + reader.line_num, cells_by_column, extra_cells)
            if any(cell.strip() for cell in cells[len(headings) :]):
                raise row.create_error(
                    "there are more cells than headings. Is a decimal comma unquoted?"
                )
            if any(cells_by_column.values()):
                rows.append(row)
    except csv.Error as error:
        raise ConfigError(f"{path} is not a table: {error}.") from None
    return rows
