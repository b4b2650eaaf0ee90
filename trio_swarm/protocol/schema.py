"""The OpenRPC document, made from the structs."""

from typing import Any

import msgspec

from trio_swarm.protocol import VERSION
from trio_swarm.protocol.errors import Code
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
    methods = [
        _method(kind.method, schemas.pop(kind.__name__), result)
        for kind, result in zip(kinds, results, strict=True)
    ]
    return {
        "openrpc": "1.3.2",
        "info": {"title": "trio-swarm", "version": str(VERSION)},
        "methods": methods,
        "components": {"schemas": dict(sorted({**schemas, "Event": event, "News": news}.items()))},
        "x-error-codes": [code.value for code in Code],
    }


def _method(name: str, params: dict[str, Any], result: dict[str, Any]) -> dict[str, Any]:
    return {
        "name": name,
        "summary": params["description"],
        "paramStructure": "by-name",
        "params": [
            {"name": field, "required": field in params["required"], "schema": schema}
            for field, schema in params["properties"].items()
        ],
        "result": {"name": "result", "schema": result},
    }
