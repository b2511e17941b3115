"""Ingestion of events from the broker, from data directories and from JSONL files."""
