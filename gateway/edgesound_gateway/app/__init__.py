"""The gateway's entry points."""
