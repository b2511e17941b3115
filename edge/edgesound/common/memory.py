"""Returns memory that is no longer needed to the system. A Pi Zero 2 W has 512 MB."""

import ctypes
import mmap
import os
import re
import sys

# A read-only file mapping in smaps, and the size of its modified (anonymous) pages.
_MAPPING = re.compile(
    rb"^(\w+)-(\w+) r-.. \S+ \S+ \d+ +(/[^\n]*).*?^Anonymous: +(\d+)", re.M | re.S
)


def trim_heap() -> None:
    """Return the heap's free pages to the system."""
    if sys.platform == "linux":
        ctypes.CDLL(None).malloc_trim(0)


def release_memory(*directories: os.PathLike[str] | str) -> None:
    """Trim the heap, and drop the clean pages of files mapped from `directories`.

    A dropped page is read again on its next access.
    No other thread may be mapping or unmapping those files meanwhile.
    """
    if sys.platform != "linux":
        return
    real_paths = map(os.path.realpath, directories)
    prefixes = tuple(os.fsencode(real_path).rstrip(b"/") + b"/" for real_path in real_paths)
    libc = ctypes.CDLL(None)
    trim_heap()
    with open("/proc/self/smaps", "rb") as file:  # noqa: PTH123  Avoids importing pathlib.
        mappings = _MAPPING.findall(file.read())
    for start_hex, end_hex, path, anonymous_kb in mappings:
        if path.startswith(prefixes) and anonymous_kb == b"0":
            start, end = int(start_hex, 16), int(end_hex, 16)
            libc.madvise(ctypes.c_void_p(start), ctypes.c_size_t(end - start), mmap.MADV_DONTNEED)
