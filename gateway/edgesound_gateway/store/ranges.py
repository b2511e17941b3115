"""Ranges of sequence numbers."""

import json

Ranges = list[tuple[int, int]]  # ascending; both ends are inclusive


def clip_ranges(ranges: Ranges, first: int, last: int) -> Ranges:
    clipped = ((max(low, first), min(high, last)) for low, high in ranges)
    return [(low, high) for low, high in clipped if low <= high]


def parse_ranges(text: str | None) -> Ranges:
    return [(low, high) for low, high in json.loads(text or "[]")]
