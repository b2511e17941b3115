"""Errors that a user can act on. The command line prints them without a traceback."""

import difflib
from collections.abc import Iterable


class EdgesoundError(Exception):
    """The message names the cause and what to try."""


class ConfigError(EdgesoundError):
    pass


class ModelError(EdgesoundError):
    pass


class AudioError(EdgesoundError):
    pass


def format_suggestion(word: str, candidates: Iterable[str]) -> str:
    """Return a sentence that suggests the closest `candidates` to `word`, or an empty string."""
    by_casefold = {name.casefold(): name for name in candidates}
    matches = difflib.get_close_matches(word.casefold(), by_casefold, n=2, cutoff=0.7)
    suggestions = " or ".join(repr(by_casefold[match]) for match in matches)
    return f" Did you mean {suggestions}?" if matches else ""
