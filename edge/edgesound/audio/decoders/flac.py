"""Checks a FLAC file's stated length, which libsndfile trusts, against its last frame."""

import io
import os
import re
import sys

_STREAMINFO_END = 26
_FRAME_OVERHEAD_BYTES = 256


def has_valid_length(file: io.FileIO, frame_count: int, channel_count: int) -> bool:
    """False also for a file that cannot be checked, such as one with variable block sizes."""
    head = os.pread(file.fileno(), _STREAMINFO_END, 0)
    block_size = int.from_bytes(head[10:12], "big")
    if not (head.startswith(b"fLaC") and head[8:10] == head[10:12] and block_size and frame_count):
        return False
    last_number = (frame_count - 1) // block_size
    if last_number >= sys.maxunicode:
        return False
    tail_bytes = 4 * block_size * channel_count + _FRAME_OVERHEAD_BYTES
    tail_start = max(0, os.fstat(file.fileno()).st_size - tail_bytes)
    tail = os.pread(file.fileno(), tail_bytes, tail_start)
    last_size = frame_count - last_number * block_size
    return last_size in _find_block_sizes(tail, last_number) and not _find_block_sizes(
        tail, last_number + 1
    )


def _find_block_sizes(data: bytes, frame_number: int) -> list[int]:
    """Return the block size in each frame header that has `frame_number` (RFC 9639, 9.1)."""
    coded_number = re.escape(chr(frame_number).encode("utf-8", "surrogatepass"))
    sizes = []
    for match in re.finditer(rb"\xff\xf8(.)." + coded_number + rb"(..)", data, re.DOTALL):
        code = match[1][0] >> 4
        if code in (6, 7):
            sizes.append(int.from_bytes(match[2][: code - 5], "big") + 1)
        else:
            sizes.append(192 if code == 1 else (144 if code < 6 else 1) << code)
    return sizes
