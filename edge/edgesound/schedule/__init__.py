"""Schedules for analysis, sampling and uploads."""
