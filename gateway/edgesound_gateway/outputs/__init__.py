"""Delivery of notifications to external services."""
