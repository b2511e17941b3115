"""Queries and actions behind the pages and the API."""
