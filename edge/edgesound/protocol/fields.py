"""Constrained field types of wire messages."""

from contextlib import suppress
from typing import Annotated, Any, TypeVar

from pydantic import (
    AfterValidator,
    BaseModel,
    ConfigDict,
    Field,
    ValidationError,
    ValidationInfo,
    ValidatorFunctionWrapHandler,
    WrapValidator,
)
from pydantic_core import PydanticUseDefault

from edgesound.protocol.timestamps import MAX_UNIX_S, parse_time

LENIENT_CONTEXT = "lenient"


class WireModel(BaseModel):
    # defer_build: a recorder does not pay for the validators of messages that it never parses.
    model_config = ConfigDict(strict=True, frozen=True, defer_build=True)


def _validate_or_use_default(
    value: Any, validate: ValidatorFunctionWrapHandler, info: ValidationInfo
) -> Any:
    try:
        return validate(value)
    except ValidationError:
        if info.context == LENIENT_CONTEXT:
            raise PydanticUseDefault from None
        raise


def _validate_timestamp(text: str) -> str:
    with suppress(OverflowError):
        if 0 <= parse_time(text) < MAX_UNIX_S:
            return text
    raise ValueError(f"the timestamp is outside the range 0 to {MAX_UNIX_S:g} s of Unix time")


T = TypeVar("T")
# An optional field. In a received message, an invalid value reads as the default.
Lenient = Annotated[T, WrapValidator(_validate_or_use_default)]
_ReplaceNul = AfterValidator(lambda text: text.replace("\0", "\ufffd"))  # PostgreSQL rejects NUL.
Text = Annotated[str, _ReplaceNul]
Name = Annotated[str, Field(min_length=1, max_length=200), _ReplaceNul]
Number = Annotated[float, Field(ge=-1e10, le=1e10)]
Seconds = Annotated[float, Field(ge=0, le=1e9)]
Decibels = Annotated[float, Field(ge=-200, le=300)]
Count = Annotated[int, Field(ge=0, lt=1 << 40)]
SequenceNumber = Annotated[int, Field(ge=1, lt=1 << 40)]
Timestamp = Annotated[str, AfterValidator(_validate_timestamp)]
Position = Annotated[
    tuple[Annotated[float, Field(ge=-90, le=90)], Annotated[float, Field(ge=-180, le=180)]],
    Field(strict=False),
]
