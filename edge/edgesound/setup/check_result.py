"""The outcome of one `doctor` check."""

from typing import Literal, NamedTuple


class CheckResult(NamedTuple):
    level: Literal["ok", "warn", "FAIL"]
    message: str
