"""Raven selection tables."""

import re
from collections.abc import Iterable

from edgesound.common.tabular import escape_cell

MAX_FREQUENCY_HZ = 15_000
RAVEN_COLUMNS = (
    "Selection", "View", "Channel", "Begin Time (s)", "End Time (s)", "Low Freq (Hz)",
    "High Freq (Hz)", "Common Name", "Label", "Confidence", "Begin Path", "File Offset (s)",
)  # fmt: skip


def _replace_separators(text: str) -> str:
    return re.sub(r"[\t\r\n]", " ", text)


def format_tab_line(cells: Iterable[object]) -> str:
    return "\t".join(_replace_separators(escape_cell(cell)) for cell in cells) + "\n"
