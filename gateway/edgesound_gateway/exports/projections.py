"""Parse only the fields that an export reads: several times faster than `parse_event`.

A projection takes its field types from the event schema, and gives the same values.
"""

from collections.abc import Callable
from typing import Annotated, Any, TypeVar

from pydantic import ValidationError, WrapValidator, create_model

from edgesound.protocol.events import EventBase
from edgesound.protocol.fields import WireModel
from edgesound.protocol.parsing import parse_event

ModelT = TypeVar("ModelT", bound=WireModel)
EventT = TypeVar("EventT", bound=EventBase)


def build_projection(model: type[ModelT], *names: str, **nested: type[WireModel]) -> type[ModelT]:
    """A model with only the fields and properties `names`, and `nested` fields as projections.

    Its fields are not lenient, which saves a Python call for each.
    """
    definitions: dict[str, Any] = {}
    for name, field in model.model_fields.items():
        if name in names or name in nested:
            metadata = [item for item in field.metadata if not isinstance(item, WrapValidator)]
            annotation = nested.get(name, field.annotation)
            definitions[name] = Annotated[(annotation, *metadata, name)], field.default
    projection: Any = create_model(f"{model.__name__}Projection", __base__=WireModel, **definitions)
    for name in set(names) - set(definitions):
        setattr(projection, name, getattr(model, name))
    projection.model_rebuild(force=True)
    return projection


def create_parser(projection: type[EventT]) -> Callable[[str], EventT]:
    validate_json = projection.__pydantic_validator__.validate_json

    def parse_payload(payload: str) -> Any:
        try:
            return validate_json(payload)
        except ValidationError:  # An optional field is invalid, and must read as absent.
            return parse_event(payload)

    return parse_payload
