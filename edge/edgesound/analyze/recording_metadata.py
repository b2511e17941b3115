"""A recording's start time and position, from its headers or its file name."""

import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from datetime import date, datetime, timedelta, tzinfo

from edgesound.analyze import file_names, wav_chunks
from edgesound.audio.files import AudioFile
from edgesound.common.errors import ConfigError
from edgesound.schedule.timezones import parse_timezone

Position = tuple[float, float]

_AUDIOMOTH = re.compile(r"Recorded at (\d\d:\d\d:\d\d \d\d/\d\d/\d{4})(?: \((UTC[^)]*)\))?")
_TIMESTAMP = re.compile(r"(\d{4}-\d\d-\d\d)[T ](\d\d:\d\d:\d\d)(\.\d+)?\s*(Z|[+-][\d:]+)?")
_DEGREES = re.compile(r"([+-]?\d+\.?\d*)[ ,]*([NSEW]?)")


@dataclass(frozen=True)
class RecordingMetadata:
    day: date | None = None  # enough for the location filter
    utc_s: float | None = None
    position: Position | None = None


def read_recording_metadata(audio: AudioFile, zone: tzinfo | None) -> RecordingMetadata:
    chunks = wav_chunks.read_chunks(audio.path, audio.data_end, b"wamd", b"guan", b"bext")
    guano = chunks.get(b"guan", b"").decode(errors="replace") or audio.comment
    wamd, bext = chunks.get(b"wamd", b""), chunks.get(b"bext", b"")
    return parse_recording_metadata(audio.path.name, zone, audio.comment, wamd, guano, bext)


def parse_recording_metadata(
    name: str,
    zone: tzinfo | None,
    comment: str = "",
    wamd: bytes = b"",
    guano: str = "",
    bext: bytes = b"",
) -> RecordingMetadata:
    """In order of precedence: the recorder's header, GUANO, the file `name`, then `bext`.

    `bext` is last because an audio editor writes the time of export there.
    """
    song_meter, tags = (
        wav_chunks.parse_song_meter_fields(wamd),
        wav_chunks.parse_guano_fields(guano),
    )
    times = list(
        _parse_valid_times(
            (_parse_audiomoth_time, comment),
            (_parse_timestamp, song_meter.get("timestamp", "")),
            (_parse_timestamp, tags.get("Timestamp", "")),
            (file_names.parse_start_time, name),
            (_parse_timestamp, wav_chunks.parse_broadcast_timestamp(bext)),
        )
    )
    position_texts = (
        song_meter.get("position", "").partition(",")[2],
        tags.get("Loc Position", ""),
        file_names.find_position_text(name),
    )
    position = next(filter(None, map(_parse_position, position_texts)), None)
    if not times:
        return RecordingMetadata(position=position)
    local = times[0].replace(tzinfo=None)
    # A lower-precedence source may supply the zone, if it has the same local time.
    zones = (t.tzinfo for t in times if abs(t.replace(tzinfo=None) - local) < timedelta(seconds=2))
    zone = next(filter(None, zones), zone)
    candidates = {local.replace(tzinfo=zone, fold=f).timestamp() for f in (0, 1)} if zone else set()
    # There are two candidates in an hour that daylight saving time repeats or skips.
    return RecordingMetadata(
        local.date(), candidates.pop() if len(candidates) == 1 else None, position
    )


def _parse_valid_times(
    *sources: tuple[Callable[[str], datetime | None], str],
) -> Iterator[datetime]:
    for parse, text in sources:
        with suppress(ValueError, ConfigError):
            if (
                timestamp := parse(text)
            ) and 1971 < timestamp.year < 2200:  # 1970: a clock never set
                yield timestamp


def _parse_audiomoth_time(comment: str) -> datetime | None:
    if not (match := _AUDIOMOTH.search(comment)):
        return None
    zone = parse_timezone(match[2]) if match[2] else None
    return datetime.strptime(match[1], "%H:%M:%S %d/%m/%Y").replace(tzinfo=zone)


def _parse_timestamp(text: str) -> datetime | None:
    if not (match := _TIMESTAMP.match(text)):
        return None
    zone = parse_timezone(match[4].replace("Z", "UTC")) if match[4] else None
    timestamp = datetime.fromisoformat(f"{match[1]}T{match[2]}").replace(tzinfo=zone)
    return timestamp + timedelta(seconds=float(match[3] or 0))


def _parse_position(text: str) -> Position | None:
    values = [
        -abs(float(number)) if hemisphere in ("S", "W") else float(number)
        for number, hemisphere in _DEGREES.findall(text)[:2]
    ]
    # Recorders write 0, 0 until their position is set.
    is_valid = len(values) == 2 and any(values) and abs(values[0]) <= 90 and abs(values[1]) <= 180
    return (values[0], values[1]) if is_valid else None
