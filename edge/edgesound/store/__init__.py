"""A recorder's event log on disk."""
