"""Distributes files, and the segments of long files, among worker processes or a Dask cluster."""

import logging
from collections import deque
from collections.abc import Callable, Generator, Iterator, Sequence
from concurrent.futures import (
    FIRST_COMPLETED,
    Executor,
    Future,
    wait,
)
from contextlib import ExitStack, closing, contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from edgesound.analyze.file_job import Job, analyze_file, count_segments, score_segment
from edgesound.analyze.result_cache import ResultCache
from edgesound.analyze.segment_transfer import PackedSegment
from edgesound.common import extras
from edgesound.common.errors import EdgesoundError
from edgesound.common.process_pool import SPAWN, open_process_pool

log = logging.getLogger(__name__)

_MAX_IN_FLIGHT = 256
# The parent process decodes a split file and runs its gates, which limits the speedup.
_MAX_SPLIT_SPEEDUP = 5
_processed_bytes: Any = None  # in a worker, shared with the parent process


class _Cluster(NamedTuple):
    pool: Executor
    submit_file: Callable[[Path], "Future[bytes]"]
    worker_count: int
    get_processed_bytes: Callable[[], float] | None  # of the files submitted whole


def get_file_size(path: Path) -> int:
    with suppress(OSError):
        return path.stat().st_size
    return 0


def _set_progress_counter(counter: Any) -> None:
    global _processed_bytes
    _processed_bytes = counter


def _analyze_with_progress(job: Job, path: Path) -> bytes:
    size_bytes = get_file_size(path)

    def report_progress(fraction: float) -> None:
        with _processed_bytes.get_lock():
            _processed_bytes.value += fraction * size_bytes

    return analyze_file(job, path, report_progress)


@contextmanager
def _open_local_executor(job: Job, workers: int) -> Iterator[_Cluster]:
    counter = SPAWN.Value("d", 0)
    with open_process_pool(workers, _set_progress_counter, counter) as pool:
        analyze = partial(_analyze_with_progress, job)
        yield _Cluster(
            pool, lambda path: pool.submit(analyze, path), workers, lambda: counter.get_obj().value
        )


@contextmanager
def _open_dask_executor(job: Job, address: str) -> Iterator[_Cluster]:
    extras.require_extra("dask")
    from distributed import Client, KilledWorker

    try:
        client = Client(address, timeout=15)
    except (OSError, ValueError) as error:
        raise EdgesoundError(f"No Dask scheduler answers at {address}: {error}.") from None
    with client:
        if not client.nthreads():
            log.warning("The scheduler has no workers yet. Waiting for one.")
        try:
            pool = client.get_executor(pure=False)
            worker_count = max(2, sum(client.nthreads().values()))
            yield _Cluster(pool, partial(pool.submit, analyze_file, job), worker_count, None)
        except KilledWorker as error:
            raise EdgesoundError(f"Dask's workers keep dying: {error}") from None


def _score_segments(
    cluster: _Cluster, job: Job, path: Path, segment_count: int
) -> Generator[PackedSegment, None, None]:
    """Yield the segments in order. Few are submitted ahead, so that memory stays constant."""
    futures: deque[Future[PackedSegment]] = deque()
    try:
        for index in range(segment_count):
            futures.append(cluster.pool.submit(score_segment, job, path, index))
            if len(futures) > cluster.worker_count + 1:
                yield futures.popleft().result()
        while futures:
            yield futures.popleft().result()
    finally:
        for future in futures:
            future.cancel()


def _select_files_to_split(job: Job, files: Sequence[Path], workers: int) -> dict[Path, int]:
    """Return the segment count of each file that would keep one worker busy after the others."""
    share_bytes = sum(map(get_file_size, files)) / min(workers, _MAX_SPLIT_SPEEDUP)
    counts = {p: count_segments(job, p) for p in files if get_file_size(p) > 1.1 * share_bytes}
    return {path: count for path, count in counts.items() if count > 1}


def iterate_results(
    job: Job,
    files: Sequence[Path],
    cache: ResultCache,
    workers: int,
    scheduler: str | None,
    on_progress: Callable[[float], None],
) -> Generator[bytes, None, None]:
    """Yield results in the order of `files`. `on_progress` takes the total of processed bytes."""
    pending = [path for path in files if not cache.has_result(path)]
    done_bytes: float = sum(map(get_file_size, files)) - sum(map(get_file_size, pending))
    if len(pending) < len(files):
        log.info("Resuming: %d of %d files are done.", len(files) - len(pending), len(files))
    split = _select_files_to_split(job, pending, _MAX_SPLIT_SPEEDUP if scheduler else workers)
    workers = min(workers, sum(split.get(path, 1) for path in pending))
    cluster: _Cluster | None = None
    in_flight: dict[Future[bytes], Path] = {}

    def report_progress(size_bytes: int, fraction: float) -> None:
        nonlocal done_bytes
        done_bytes += size_bytes * fraction
        get_processed_bytes = cluster.get_processed_bytes if cluster else None
        on_progress(done_bytes + (get_processed_bytes() if get_processed_bytes else 0))

    with ExitStack() as stack:
        if scheduler:
            cluster = stack.enter_context(_open_dask_executor(job, scheduler))
        elif workers > 1:
            cluster = stack.enter_context(_open_local_executor(job, workers))
        queue = deque(path for path in pending if path not in split)
        for path in files:
            while not cache.has_result(path):
                on_file_progress = partial(report_progress, get_file_size(path))
                if not cluster:
                    cache.write_result(path, analyze_file(job, path, on_file_progress))
                elif path in split:
                    with closing(_score_segments(cluster, job, path, split[path])) as segments:
                        encoded = analyze_file(job, path, on_file_progress, segments)
                    cache.write_result(path, encoded)
                else:
                    while queue and len(in_flight) < _MAX_IN_FLIGHT:
                        in_flight[cluster.submit_file(queue[0])] = queue[0]
                        queue.popleft()
                    for future in wait(in_flight, 0.25, FIRST_COMPLETED).done:
                        if not cluster.get_processed_bytes:
                            done_bytes += get_file_size(in_flight[future])
                        cache.write_result(in_flight.pop(future), future.result())
                    on_file_progress(0)
            yield cache.read_result(path)
