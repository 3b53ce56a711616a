"""Rules that hold for every route and every module of the web app, so that a new one cannot leave them out."""

import inspect
import re
import typing
from pathlib import Path

import pytest
from fastapi.routing import APIRoute, iter_route_contexts

from spoorkit import hub
from spoorkit.hub.idempotency import IdempotentRoute
from tests.hub.test_controls import MODULES
from tests.support.survey import hub_for

STATIC = Path(hub.__file__).parent / "static"
SOURCES = {path.relative_to(STATIC).as_posix(): path.read_text("utf-8") for path in STATIC.rglob("*.js")}
CONTROLS = [control for module in MODULES.values() for control in module.CONTROLS]
# These take a body but store nothing.
READ_ONLY_ROUTES = {"POST /api/footprints/preview"}
SENSITIVE_FIELD = re.compile(r"\.((\w+_)?(latitude|longitude|site|file|path|note|author|reviewer|who)|west|south)$")
# Composed by the program, from values that have passed the gate.
GENERATED_FIELDS = {"CowResponse.note"}
CHANGING_REQUEST = re.compile(r'XMLHttpRequest|sendBeacon|\bmethod:|\w+\(\s*["`](?:POST|PUT|PATCH|DELETE)\b[^"`]*')


@pytest.fixture(scope="module")
def routes(tmp_path_factory):
    """The routes under /api, by method and path."""
    with hub_for(tmp_path_factory.mktemp("contract") / "project") as create_client:
        return {
            f"{method} {context.path}": context.original_route
            for context in iter_route_contexts(create_client(None).app.routes)
            if isinstance(context.original_route, APIRoute) and context.path.startswith("/api/")
            for method in context.methods - {"HEAD"}
        }


def flatten_type(annotation):
    """Yield `annotation` and, recursively, its type arguments."""
    if isinstance(annotation, typing.TypeAliasType):
        annotation = annotation.__value__
    yield annotation
    for argument in typing.get_args(annotation):
        yield from flatten_type(argument)


def get_field_types(model):
    if hasattr(model, "model_fields"):
        return {name: field.annotation for name, field in model.model_fields.items()}
    is_ours = inspect.isclass(model) and model.__module__.startswith("spoorkit.")
    return typing.get_type_hints(model) if is_ours else {}


def find_fields(name, annotation):
    """Yield the qualified name and the flattened type of `annotation` and of every field nested in it."""
    parts = list(flatten_type(annotation))
    yield name, parts
    for model in parts:
        for field_name, field_type in get_field_types(model).items():
            yield from find_fields(f"{model.__name__}.{field_name}", field_type)


def find_response_fields(routes):
    for name, route in routes.items():
        yield from find_fields(name, inspect.signature(route.endpoint).return_annotation)


def test_every_route_has_typed_models(routes):
    fields = list(find_response_fields(routes))
    for name, route in routes.items():
        fields += find_fields(name, route.body_field.field_info.annotation) if route.body_field else []
    assert {"ObservationResponse.box", "Edit.box"} <= dict(fields).keys()
    untyped = (typing.Any, object, dict, list, inspect.Signature.empty)
    assert sorted({name for name, parts in fields if any(part in untyped for part in parts)}) == []


def test_sensitive_response_fields_have_gated_types(routes):
    fields = [(name, parts) for name, parts in find_response_fields(routes) if SENSITIVE_FIELD.search(name)]
    assert "ObservationResponse.latitude" in dict(fields)
    assert sorted({name for name, parts in fields if str in parts or float in parts} - GENERATED_FIELDS) == []


def test_every_route_that_changes_data_is_idempotent_and_has_a_control(routes):
    changing_routes = {name for name in routes if not name.startswith("GET")} - READ_ONLY_ROUTES
    assert [name for name in changing_routes if not isinstance(routes[name], IdempotentRoute)] == []
    assert sorted(changing_routes ^ {control.route for control in CONTROLS}) == []


def test_every_call_of_mutate_has_a_control():
    calls = {
        (name, route)
        for name, source in SOURCES.items()
        # A route that is not a literal matches as "", for which there is no control.
        for route in re.findall(r'(?<!function )\bmutate\(\s*(?:"([^"]+)")?', source)
    }
    assert sorted(calls ^ {(control.source, control.route) for control in CONTROLS}) == []


def test_pages_send_no_change_except_through_mutate():
    bypasses = [
        (name, match)
        for name, source in SOURCES.items()
        for match in CHANGING_REQUEST.findall(source)
        if not match.startswith("mutate(") and match.partition('"')[2] not in READ_ONLY_ROUTES
    ]
    assert bypasses == []
