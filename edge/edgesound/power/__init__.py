"""Battery monitoring and power saving."""
