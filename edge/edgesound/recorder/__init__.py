"""The recorder daemon."""
