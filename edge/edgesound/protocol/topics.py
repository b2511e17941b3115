"""MQTT topic names and message limits."""

STATION_PATTERN = r"[A-Za-z0-9_-]{1,64}"
MAX_MESSAGE_BYTES = 64 * 1024


def build_topic(station: str, kind: str) -> str:
    return f"edgesound/{station}/{kind}"
