"""Turns SIGTERM and SIGINT into a stop request that loops poll."""

import signal
from collections.abc import Callable, Iterator
from contextlib import contextmanager


@contextmanager
def handle_stop_signals() -> Iterator[Callable[[], bool]]:
    """Yield an `is_stop_requested` predicate. A second SIGINT raises KeyboardInterrupt."""
    received: list[int] = []

    def record_signal(signal_number: int, _frame: object) -> None:
        if signal_number == signal.SIGINT and signal_number in received:
            raise KeyboardInterrupt
        received.append(signal_number)

    previous_handlers = {
        signal_number: signal.signal(signal_number, record_signal)
        for signal_number in (signal.SIGTERM, signal.SIGINT)
    }
    try:
        yield lambda: bool(received)
    finally:
        for signal_number, handler in previous_handlers.items():
            signal.signal(signal_number, handler)
