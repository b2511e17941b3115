"""The schemas of a gateway's settings."""
