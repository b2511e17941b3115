"""A process pool whose workers exit with their parent process."""

import logging
import multiprocessing
import os
import signal
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import BrokenExecutor, ProcessPoolExecutor
from contextlib import contextmanager
from typing import Any

from edgesound.common.errors import EdgesoundError

SPAWN = multiprocessing.get_context("spawn")


def _initialize_worker(initializer: Callable[..., None], arguments: tuple) -> None:
    def exit_with_parent() -> None:
        parent = multiprocessing.parent_process()
        assert parent
        parent.join()
        os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    logging.disable()  # Workers would only repeat the parent's log messages.
    threading.Thread(target=exit_with_parent, daemon=True).start()
    initializer(*arguments)


@contextmanager
def open_process_pool(
    worker_count: int, initializer: Callable[..., None], *arguments: Any
) -> Iterator[ProcessPoolExecutor]:
    """Yield a pool in which each worker first calls `initializer(*arguments)`."""
    pool = ProcessPoolExecutor(worker_count, SPAWN, _initialize_worker, (initializer, arguments))
    try:
        yield pool
    except BrokenExecutor:
        raise EdgesoundError(
            "A worker was killed, perhaps for lack of memory. Run this again to resume, with "
            "fewer --workers."
        ) from None
    finally:
        for child in multiprocessing.active_children():
            child.kill()
        pool.shutdown(cancel_futures=True)
