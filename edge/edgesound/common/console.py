"""Terminal output: log messages, progress bars and tables."""

import logging
import math
import re
from collections.abc import Iterable, Sequence
from typing import IO, TypeVar

from rich.console import Console
from rich.text import Text

T = TypeVar("T")
stdout = Console(soft_wrap=True, highlight=False)
stderr = Console(stderr=True, soft_wrap=True, highlight=False)


def sanitize_text(text: str) -> str:
    """Replace control characters, so that file names and labels cannot inject escape codes."""
    return re.sub(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff]", "?", text)


def track_progress(items: Sequence[T], description: str) -> Iterable[T]:
    """Iterate over `items`, with a progress bar if stderr is a terminal."""
    from rich import progress

    is_disabled = not stderr.is_terminal
    return progress.track(items, description, console=stderr, transient=True, disable=is_disabled)


def format_cell(cell: object) -> str:
    """Format a float with three decimals, and NaN or None as an empty string."""
    if isinstance(cell, float):
        return "" if math.isnan(cell) else f"{cell:.3f}"
    return "" if cell is None else sanitize_text(str(cell))


def print_table(
    title: str,
    headings: Sequence[str],
    rows: Iterable[Sequence[object]],
    stream: IO[str] | None = None,
) -> None:
    """Print a Markdown table to `stream`, by default stdout."""
    lines = [[format_cell(cell).replace("|", "/") for cell in row] for row in (headings, *rows)]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    lines.insert(1, ["-" * width for width in widths])
    print(f"\n{title}\n", file=stream)
    for line in lines:
        print("|", " | ".join(map(str.ljust, line, widths)), "|", file=stream, flush=True)


class _RichHandler(logging.Handler):
    """Logs through the rich console, so that messages print above a live progress bar."""

    def emit(self, record: logging.LogRecord) -> None:
        style = {logging.WARNING: "yellow", logging.ERROR: "red"}.get(record.levelno, "")
        stderr.print(Text(sanitize_text(self.format(record)), style))


def configure_logging() -> None:
    logging.basicConfig(handlers=[_RichHandler()], format="%(message)s", level=logging.WARNING)
    for package in ("edgesound", "edgesound_convert", "edgesound_gateway"):
        logging.getLogger(package).setLevel(logging.INFO)
