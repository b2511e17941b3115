"""Schemas of the recorder's settings."""
