"""The range of supported sample rates."""

MIN_RATE_HZ = 1_000
MAX_RATE_HZ = 1_000_000
