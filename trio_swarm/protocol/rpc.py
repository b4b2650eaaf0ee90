"""JSON-RPC 2.0 envelopes."""

from typing import Any

import msgspec

from trio_swarm.protocol import codec
from trio_swarm.protocol.errors import Code, SwarmError, suggestion
from trio_swarm.protocol.methods import METHODS, Method

Id = str | int | float | None


def id_of(message: object) -> Id:
    """The id to answer with, which is null if the message has no usable one."""
    found = message.get("id") if isinstance(message, dict) else None
    return found if type(found) in (str, int, float) else None


def check_envelope(message: Any) -> None:
    if not isinstance(message, dict):
        fault = "A request must be a JSON object."
    elif message.get("jsonrpc") != "2.0":
        fault = 'A request needs "jsonrpc": "2.0".'
    elif not isinstance(message.get("method"), str):
        fault = 'A request needs a "method" that is a string.'
    elif message.get("id") is not None and id_of(message) is None:
        fault = 'An "id" must be a string, a number or null.'
    elif not isinstance(message.get("params"), dict | list | None):
        fault = '"params" must be an object.'
    elif stray := message.keys() - {"jsonrpc", "id", "method", "params"}:
        fault = f'A request has no member {min(stray)[:100]!r}. Parameters go inside "params".'
    else:
        return
    raise SwarmError(Code.INVALID_REQUEST, fault)


def parse_call(message: dict[str, Any]) -> Method[Any]:
    name, params = message["method"], message.get("params") or {}
    kind = METHODS.get(name)
    if kind is None:
        hint = suggestion(name, list(METHODS)) or " rpc.discover lists them."
        raise SwarmError(Code.METHOD_NOT_FOUND, f"There is no method {name[:100]!r}.{hint}")
    if isinstance(params, list):
        raise SwarmError(Code.INVALID_PARAMS, f"{name} takes its parameters by name, in an object.")
    known = kind.__struct_encode_fields__
    if stray := params.keys() - known:
        hint = suggestion(min(stray), list(known)) or f" It takes: {', '.join(known) or 'none'}."
        fault = f"{name} has no parameter {min(stray)[:100]!r}.{hint}"
        raise SwarmError(Code.INVALID_PARAMS, fault)
    try:
        asked: Method[Any] = msgspec.convert(params, kind)
    except (msgspec.ValidationError, UnicodeEncodeError) as error:
        raise SwarmError(Code.INVALID_PARAMS, f"{name}: {str(error)[:300]}") from None
    return asked


def success(request: Id, result: object) -> bytes:
    return codec.encode({"jsonrpc": "2.0", "id": request, "result": result})


def failure(request: Id, error: SwarmError) -> bytes:
    return codec.encode({"jsonrpc": "2.0", "id": request, "error": error.to_json()})


def notifications(subscription: str, events: list[bytes]) -> bytes:
    """Wrap encoded events as notifications, so that no event is encoded again for each client."""
    head = b'{"jsonrpc":"2.0","method":"event","params":{"subscription":"%s","event":'
    head %= subscription.encode()
    return head + (b"}}\n" + head).join(events) + b"}}\n"
