"""The OpenAPI document."""

import pytest

from edgesound_gateway.web.app import create_app


@pytest.fixture(scope="module")
def openapi():
    return create_app(None).openapi()


def _assert_described(schema, components):
    if "$ref" in schema:
        children = [components[schema["$ref"].rpartition("/")[2]]]
    elif "anyOf" in schema:
        children = schema["anyOf"]
    elif schema["type"] == "array":
        children = schema.get("prefixItems") or [schema["items"]]
    elif schema["type"] == "object":
        children = schema.get("properties", {}).values() or [schema["additionalProperties"]]
    else:
        children = []
    for child in children:
        assert child not in (True, {}), schema
        _assert_described(child, components)


def test_openapi_describes_every_json_response(openapi):
    schemas = [
        response["content"]["application/json"]["schema"]
        for operations in openapi["paths"].values()
        for operation in operations.values()
        for status_code, response in operation["responses"].items()
        if status_code < "300" and "application/json" in response.get("content", {})
    ]
    assert len(schemas) >= 10
    for schema in schemas:
        _assert_described(schema, openapi["components"]["schemas"])


def test_openapi_keeps_operation_ids_and_request_schema_names(openapi):
    operation = openapi["paths"]["/api/stations/{name}/events/{event_id}/review"]["post"]
    assert operation["operationId"] == "review_api_stations__name__events__event_id__review_post"
    schemas = openapi["components"]["schemas"]
    assert {"Note", "Review", "Settings"} <= schemas.keys()
    assert "from" in schemas["StationDeployment"]["properties"]
