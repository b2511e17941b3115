"""Batch prefetching in worker processes. Threads scale to four cores, too few to feed a GPU."""

import math
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import contextmanager
from typing import Protocol

import numpy as np
from threadpoolctl import threadpool_limits

from edgesound.common.process_pool import open_process_pool

Batch = tuple[np.ndarray, np.ndarray]
BatchSource = Callable[[int, range], Iterator[Batch]]  # (run index, steps) to their batches
_REPLAY_BYTES = 4 << 30


class BatchPlan(Protocol):
    """A picklable recipe for the new examples of each step."""

    def build_batch(self, run: int, step: int) -> Batch: ...


def count_new_examples(batch_size: int, reuse: int) -> int:
    """Return the new examples per batch at which each is used `reuse` times on average."""
    return math.ceil(batch_size / reuse)


def replay_batches(
    batches: Iterator[Batch], batch_size: int, rng: np.random.Generator
) -> Iterator[Batch]:
    """Fill each batch to `batch_size` with recent examples (data echoing, Choi et al. 2019)."""
    history: deque[Batch] = deque()
    for batch in batches:
        new_count = len(batch[0])
        if new_count >= batch_size:
            yield batch
            continue
        history.append(batch)
        if len(history) * batch[0].nbytes > _REPLAY_BYTES:
            history.popleft()
        indices = rng.integers(len(history), size=math.ceil(batch_size / new_count) - 1)
        parts = zip(batch, *(history[index] for index in indices), strict=True)
        inputs, targets = (np.concatenate(arrays)[:batch_size] for arrays in parts)
        yield inputs, targets


_plan: BatchPlan  # set in each worker process


def _initialize_worker(plan: BatchPlan) -> None:
    global _plan
    _plan = plan
    threadpool_limits(1)


def _build_batch_in_worker(run: int, step: int) -> Batch:
    return _plan.build_batch(run, step)


@contextmanager
def prefetch_batches(plan: BatchPlan, workers: int, batch_size: int) -> Iterator[BatchSource]:
    def iterate_new_batches(run: int, steps: range) -> Iterator[Batch]:
        pending: deque[Future[Batch]] = deque()
        for step in steps:
            pending.append(pool.submit(_build_batch_in_worker, run, step))
            if len(pending) > 2 * workers:
                yield pending.popleft().result()
        yield from (future.result() for future in pending)

    def iterate_batches(run: int, steps: range) -> Iterator[Batch]:
        rng = np.random.default_rng([run, steps.start])
        return replay_batches(iterate_new_batches(run, steps), batch_size, rng)

    with open_process_pool(workers, _initialize_worker, plan) as pool:
        yield iterate_batches
