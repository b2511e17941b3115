"""`release_memory` drops only pages that can be read again from their files."""

import ctypes
import mmap
import shutil

import numpy as np
import psutil

import edgesound
from edgesound.common import memory
from edgesound.models.bundle import BUILT_IN_DIRECTORY
from support.samples import generate_hiss


def _get_resident_bytes(directory):
    return sum(
        mapping.rss
        for mapping in psutil.Process().memory_maps()
        if mapping.path.startswith(str(directory))
    )


def test_release_memory_drops_model_pages_without_changing_scores(tmp_path):
    directory = shutil.copytree(BUILT_IN_DIRECTORY, tmp_path / "my models")
    model, samples = edgesound.load_model(directory), generate_hiss(11, 32_000)
    assert _get_resident_bytes(directory) == 0
    expected_scores = model.score(samples, 32_000)
    memory.release_memory(directory)
    assert np.array_equal(model.score(samples, 32_000), expected_scores)


def test_release_memory_keeps_modified_read_only_pages(tmp_path):
    """A shared library's relocations are such pages."""
    (tmp_path / "library").write_bytes(bytes(mmap.PAGESIZE))
    with (tmp_path / "library").open("rb") as file:
        pages = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_COPY)
    pages[0] = 7
    start = ctypes.c_void_p(ctypes.addressof(ctypes.c_char.from_buffer(pages)))
    assert ctypes.CDLL(None).mprotect(start, ctypes.c_size_t(len(pages)), mmap.PROT_READ) == 0
    memory.release_memory(tmp_path)
    assert pages[0] == 7
