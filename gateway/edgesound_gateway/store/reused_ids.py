"""Different events with one id, as a recorder sends after its log is restored from a backup.

The first to arrive is stored under its log id. Each other one is stored under LOG~DIGEST, which
gives it an id of its own in the API and in exports. Its payload is unchanged.
"""

import hashlib
import json

_DIGEST_LENGTH = 16


def compute_digest(payload: str) -> str:
    """Ignores formatting and the fields that `export` can rewrite: times and the position."""
    fields = json.loads(payload, parse_int=float)
    fields.pop("position", None)
    if fields["clock"] != "synced":
        fields |= dict.fromkeys(("start", "end", "clock"))
    return hashlib.sha256(json.dumps(fields, sort_keys=True).encode()).hexdigest()[:_DIGEST_LENGTH]


def choose_log_key(log: str, payload: str, first_payload: str) -> str:
    """The `events.log` value for `payload`, given the `first_payload` stored under its id."""
    if payload == first_payload:
        return log
    digest = compute_digest(payload)
    return log if digest == compute_digest(first_payload) else f"{log}~{digest}"
