"""The cache from which a batch resumes."""

from pathlib import Path

import pytest

from edgesound.analyze.file_job import Job
from edgesound.analyze.records import Diagnostic, FileHeader, encode_records
from edgesound.analyze.result_cache import open_result_cache

JOB = Job("job", None, None, Path.cwd())
FILES = good, damaged, unreadable = Path("good"), Path("damaged"), Path("unreadable")


def encode_header(*, has_error):
    return encode_records([FileHeader(8000, 1, False, None, 1, [], has_error)])


def test_open_result_cache_resumes_without_the_read_errors():
    def run_interrupted_batch():
        with open_result_cache(JOB, FILES, "batch") as cache:
            cache.write_result(good, encode_header(has_error=False))
            cache.write_result(damaged, encode_header(has_error=True))
            cache.write_result(unreadable, encode_records([Diagnostic("error", "I/O error")]))
            assert all(map(cache.has_result, FILES))
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        run_interrupted_batch()
    with open_result_cache(JOB, FILES, "batch") as cache:
        assert list(filter(cache.has_result, FILES)) == [good]


def test_open_result_cache_isolates_concurrent_runs():
    encoded = encode_header(has_error=False)
    with open_result_cache(JOB, FILES, "batch") as first:
        first.write_result(good, encoded)
        with open_result_cache(JOB, FILES, "batch") as second:
            assert not second.has_result(good)
        assert first.read_result(good) == encoded
