"""The OpenRPC document, made from the structs."""

from collections.abc import Iterable
from typing import Any

import msgspec

from trio_swarm.protocol import VERSION, method_errors
from trio_swarm.protocol.errors import Code, number_of
from trio_swarm.protocol.events import Event
from trio_swarm.protocol.methods import METHODS
from trio_swarm.protocol.news import News


def openrpc() -> dict[str, Any]:
    kinds = [METHODS[name] for name in sorted(METHODS)]
    (event, news, *references), schemas = msgspec.json.schema_components(
        [Event, News, *(kind.result_type() for kind in kinds), *kinds],
        ref_template="#/components/schemas/{name}",
    )
    results = references[: len(kinds)]
    errors = {kind.method: _errors(kind.method) for kind in kinds}
    methods = [
        _method(kind.method, schemas.pop(kind.__name__), result, errors[kind.method])
        for kind, result in zip(kinds, results, strict=True)
    ]
    return {
        "openrpc": "1.3.2",
        "info": {"title": "trio-swarm", "version": str(VERSION)},
        "methods": methods,
        "components": {
            "schemas": dict(sorted({**schemas, "Event": event, "News": news}.items())),
            "errors": {key: error for own in errors.values() for key, error in own.items()},
        },
        "x-error-codes": [code.value for code in Code],
    }


def _errors(method: str) -> dict[str, dict[str, Any]]:
    """A method's error objects, by their keys in `components.errors`.

    OpenRPC requires the errors of a method to have different numbers, and most of our names share
    one. So there is an object for each number, whose `data.codes` lists the names.
    """
    by_number: dict[int, list[str]] = {}
    for code in sorted(method_errors.BY_METHOD[method]):
        by_number.setdefault(number_of(code), []).append(code.value)
    errors = {}
    for number, names in sorted(by_number.items()):
        if len(names) == 1:
            key, message = names[0], names[0].replace("_", " ").capitalize()
        else:
            key, message = method, "Refused or failed. The reply's data.code is one of data.codes"
        errors[key] = {"code": number, "message": message, "data": {"codes": names}}
    return errors


def _method(
    name: str, params: dict[str, Any], result: dict[str, Any], error_keys: Iterable[str]
) -> dict[str, Any]:
    return {
        "name": name,
        "summary": params["description"],
        "paramStructure": "by-name",
        "params": [
            {"name": field, "required": field in params["required"], "schema": schema}
            for field, schema in params["properties"].items()
        ],
        "result": {"name": "result", "schema": result},
        "errors": [{"$ref": f"#/components/errors/{key}"} for key in error_keys],
    }
