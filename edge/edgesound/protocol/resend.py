"""A gateway's request for events that the broker acknowledged and then dropped."""

from typing import Annotated

from pydantic import BaseModel, Field

from edgesound.protocol.fields import SequenceNumber

MAX_RANGES = 100
MAX_EVENTS = 1_000  # per request


class ResendRequest(BaseModel):
    log: Annotated[str, Field(max_length=64)]
    # Each range is inclusive.
    ranges: Annotated[list[tuple[SequenceNumber, SequenceNumber]], Field(max_length=MAX_RANGES)]
