"""Deliver one output's queue. Each output has its own worker, so none delays another."""

import logging
import threading
import time

from edgesound_gateway.outputs.base import DeliveryResult, Output
from edgesound_gateway.store import Database, QueuedMessage, StoreError

log = logging.getLogger(__name__)

MIN_RETRY_DELAY_S = 1.0
MAX_RETRY_DELAY_S = 60.0
_MAX_RETRY_AFTER_S = 900
# After a failure other sequences are attempted, in case the cause is the message itself.
_MAX_CONSECUTIVE_FAILURES = 3
# For a message that some recipients have: the others must not delay its successor for long.
_MAX_PARTIAL_ATTEMPTS_WITH_SUCCESSOR = 4
_MAX_PARTIAL_ATTEMPTS = 60


class OutputWorker:
    def __init__(self, name: str, output: Output, database: Database) -> None:
        self.name = name
        self.output = output
        self.error_message: str | None = None  # of the latest attempt
        self.thread = threading.Thread(target=self._run_loop, name=name, daemon=True)
        self._database = database
        self._wake_event = threading.Event()
        self._stop_event = threading.Event()
        self._retry_delay_s = 0.0
        self._unrecorded: tuple[QueuedMessage, DeliveryResult] | None = None

    def signal_new_messages(self) -> None:
        self._wake_event.set()

    def request_stop(self) -> None:
        self._stop_event.set()
        self._wake_event.set()

    def _run_loop(self) -> None:
        while True:
            self._wake_event.clear()
            if self._stop_event.is_set():
                return
            try:
                failure = self.deliver_pending_messages()
            except Exception as error:
                is_store_error = isinstance(error, StoreError)
                cause = f"the database fails: {error}" if is_store_error else type(error).__name__
                failure = DeliveryResult("transient_failure", cause)
                self._report_result(failure)
            if failure is None:
                self._wake_event.wait()
            elif failure.retry_after_s:
                delay_s = max(failure.retry_after_s, MIN_RETRY_DELAY_S)
                self._stop_event.wait(min(delay_s, _MAX_RETRY_AFTER_S))
            else:
                delay_s = max(2 * self._retry_delay_s, MIN_RETRY_DELAY_S)
                self._retry_delay_s = min(delay_s, MAX_RETRY_DELAY_S)
                self._wake_event.wait(self._retry_delay_s)

    def deliver_pending_messages(self) -> DeliveryResult | None:
        """Returns the transient failure that ended the pass, or None if nothing is pending."""
        self._record_result()
        blocked_keys: set[str] = set()
        failure = None
        while not self._stop_event.is_set() and len(blocked_keys) < _MAX_CONSECUTIVE_FAILURES:
            with self._database.begin_read() as repositories:
                queued = repositories.output_queue.get_next_message(self.output.id, blocked_keys)
            if not queued:
                break
            result = self._send_message(queued)
            self._unrecorded = queued, result
            self._record_result()
            self._report_result(result)
            if result.delivered_recipients - queued.message.delivered_recipients:
                self._retry_delay_s = 0
            if result.status != "transient_failure":
                blocked_keys, failure, self._retry_delay_s = set(), None, 0
            elif result.retry_after_s:
                return result
            else:
                blocked_keys.add(queued.message.sequence_key)
                failure = result
        return failure

    def _record_result(self) -> None:
        """If the database fails, the result is kept, so that the message is not sent again."""
        if self._unrecorded:
            with self._database.begin_write() as repositories:
                repositories.output_queue.record_result(*self._unrecorded, time.time())
            self._unrecorded = None

    def _send_message(self, queued: QueuedMessage) -> DeliveryResult:
        try:
            result = self.output.send_message(queued.message, queued.idempotency_key)
        except StoreError:
            raise  # The loop retries it, and the attempt is not counted.
        except (OSError, MemoryError) as error:  # An exception's text can contain the URL.
            return DeliveryResult("transient_failure", type(error).__name__)
        except Exception as error:
            return DeliveryResult("permanent_failure", type(error).__name__)
        max_attempts = (
            _MAX_PARTIAL_ATTEMPTS_WITH_SUCCESSOR if queued.has_successor else _MAX_PARTIAL_ATTEMPTS
        )
        if (
            result.status == "transient_failure"
            and queued.message.delivered_recipients
            and queued.attempt_count + 1 >= max_attempts
        ):
            return result._replace(status="permanent_failure")
        return result

    def _report_result(self, result: DeliveryResult) -> None:
        is_permanent = result.status == "permanent_failure"
        action = "The notification is not retried" if is_permanent else "Trying again"
        error_message = (
            result.error_message
            and f"Cannot deliver to {self.name}: {result.error_message}. {action}."
        )
        if error_message and (is_permanent or error_message != self.error_message):
            log.warning("%s", error_message)
        self.error_message = error_message
