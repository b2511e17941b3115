"""RFC 3339 timestamps in UTC, to the millisecond."""

from datetime import datetime, timedelta, timezone

MAX_UNIX_S = 1e11
_EPOCH = datetime(1970, 1, 1, tzinfo=timezone.utc)


def format_time(unix_s: float) -> str:
    timestamp = _EPOCH + timedelta(milliseconds=round(unix_s * 1000))
    return timestamp.isoformat(timespec="milliseconds").replace("+00:00", "Z")


def parse_time(text: str) -> float:
    return datetime.fromisoformat(text.replace("Z", "+00:00")).timestamp()
