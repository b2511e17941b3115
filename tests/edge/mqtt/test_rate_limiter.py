from edgesound.mqtt.rate_limiter import BURST_EVENTS, TokenBucket
from edgesound.protocol.resend import MAX_EVENTS


def test_get_available_tokens_refills_after_a_burst():
    bucket = TokenBucket(0)
    assert bucket.get_available_tokens(0) == MAX_EVENTS
    bucket.consume_tokens(BURST_EVENTS)
    assert (bucket.get_available_tokens(0), bucket.get_available_tokens(30)) == (0, 30)
