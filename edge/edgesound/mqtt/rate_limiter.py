"""The rate limit on resent events."""

from edgesound.protocol.resend import MAX_EVENTS

# Any client of a broker without ACLs can request resends, so the resulting traffic is bounded.
BURST_EVENTS = 20_000
EVENTS_PER_S = 1.0


class TokenBucket:
    """One token is one event."""

    def __init__(self, now_s: float) -> None:
        self._token_count = float(BURST_EVENTS)
        self._refilled_at_s = now_s

    def get_available_tokens(self, now_s: float) -> int:
        refill_count = (now_s - self._refilled_at_s) * EVENTS_PER_S
        self._token_count = min(BURST_EVENTS, self._token_count + refill_count)
        self._refilled_at_s = now_s
        return min(MAX_EVENTS, int(self._token_count))

    def consume_tokens(self, count: int) -> None:
        self._token_count -= count
