"""Each API's way to read a request, and to give a reply whole or as a stream."""

import json

from tests.standin import troubles
from tests.standin.script import (
    INPUT_TOKENS,
    OUTPUT_TOKENS,
    Call,
    Message,
    Say,
    new_id,
    spoken,
    texts,
)

TOTAL_TOKENS = INPUT_TOKENS + OUTPUT_TOKENS


def tool_names(holder):
    """Every tool offered: in the body, in a namespace or group, or in an input item."""
    names = []
    for tool in holder.get("tools") or holder.get("functionDeclarations") or []:
        named = tool.get("function", tool)
        names += tool_names(tool) or [named.get("name") or named.get("type", "")]
    if isinstance(holder.get("input"), list):
        names += [name for item in holder["input"] for name in tool_names(item)]
    return names


def _ending(reply):
    return reply.ending if isinstance(reply, Say) else "WHOLE"


def _stop(dialect, reply):
    """The dialect's finish reason for this reply, or None if it gets none."""
    return dict(dialect.stops).get(_ending(reply))


def _event(value, *, named=False):
    return (f"event: {value['type']}\n" if named else "") + f"data: {json.dumps(value)}\n\n"


class Anthropic:
    troubles = troubles.ANTHROPIC
    stops = (("WHOLE", "end_turn"), ("LIMIT", "max_tokens"), ("UNSAFE", "refusal"))

    def history(self, body):
        for message in body["messages"]:
            content = message["content"]
            for part in content if isinstance(content, list) else []:
                if part["type"] == "tool_result":
                    yield Message("tool", "\n".join(texts(part.get("content"))))
            yield from spoken(message["role"], content)

    def shell(self, command, tools):
        return Call("Bash", {"command": command})

    def whole(self, model, reply):
        if isinstance(reply, Say):
            block, stop = {"type": "text", "text": "".join(reply.chunks)}, _stop(self, reply)
        else:
            block = {"type": "tool_use", "id": new_id("toolu"), "name": reply.name}
            block["input"], stop = reply.arguments, "tool_use"
        return {
            "id": new_id("msg"),
            "type": "message",
            "role": "assistant",
            "model": model,
            "content": [block],
            "stop_reason": stop,
            "stop_sequence": None,
            "usage": {"input_tokens": INPUT_TOKENS, "output_tokens": OUTPUT_TOKENS},
        }

    def stream(self, model, reply):
        return (_event(event, named=True) for event in self._events(model, reply))

    def _events(self, model, reply):
        if isinstance(reply, Say):
            message = self.whole(model, Say([], reply.ending))
            block = message["content"][0]
            deltas = ({"type": "text_delta", "text": chunk} for chunk in reply.chunks)
        else:
            message = self.whole(model, reply)
            block = message["content"][0] | {"input": {}}
            deltas = [{"type": "input_json_delta", "partial_json": json.dumps(reply.arguments)}]
        yield {"type": "message_start", "message": message | {"content": [], "stop_reason": None}}
        if _ending(reply) != "EMPTY":
            yield {"type": "content_block_start", "index": 0, "content_block": block}
            for delta in deltas:
                yield {"type": "content_block_delta", "index": 0, "delta": delta}
            if _ending(reply) == "CUT":
                return
            yield {"type": "content_block_stop", "index": 0}
        stop = {"stop_reason": message["stop_reason"], "stop_sequence": None}
        yield {"type": "message_delta", "delta": stop, "usage": message["usage"]}
        yield {"type": "message_stop"}


class Responses:
    troubles = troubles.OPENAI
    stops = (("LIMIT", "max_output_tokens"), ("UNSAFE", "content_filter"))

    def history(self, body):
        if isinstance(body["input"], str):
            yield Message("user", body["input"])
            return
        for item in body["input"]:
            if item.get("type", "").endswith("_call_output"):
                yield Message("tool", "\n".join(texts(item["output"])))
            else:
                yield from spoken(item.get("role", ""), item.get("content"))

    def shell(self, command, tools):
        if "exec" in tools:  # Codex gives its own models the shell only through JavaScript.
            return Call("exec", f"text(await tools.exec_command({json.dumps({'cmd': command})}))")
        return Call("exec_command", {"cmd": command})

    def whole(self, model, reply):
        if isinstance(reply, Say):
            item = {"type": "message", "id": new_id("msg"), "role": "assistant"}
            text = "".join(reply.chunks)
            item["content"] = [{"type": "output_text", "text": text, "annotations": []}]
        elif isinstance(reply.arguments, str):
            item = {"type": "custom_tool_call", "id": new_id("ctc"), "call_id": new_id("call")}
            item |= {"name": reply.name, "input": reply.arguments}
        else:
            item = {"type": "function_call", "id": new_id("fc"), "call_id": new_id("call")}
            namespace, _, name = reply.name.rpartition(".")
            item |= {"name": name, "arguments": json.dumps(reply.arguments)}
            item |= {"namespace": namespace} if namespace else {}
        tokens = {"input_tokens": INPUT_TOKENS, "output_tokens": OUTPUT_TOKENS}
        stop = _stop(self, reply)
        return {
            "id": new_id("resp"),
            "object": "response",
            "model": model,
            "status": "incomplete" if stop else "completed",
            "incomplete_details": {"reason": stop} if stop else None,
            "output": [item],
            "usage": tokens | {"total_tokens": TOTAL_TOKENS},
        }

    def stream(self, model, reply):
        return (_event(event, named=True) for event in self._events(model, reply))

    def _events(self, model, reply):
        is_text = isinstance(reply, Say)
        response = self.whole(model, Say([], reply.ending) if is_text else reply)
        item = response["output"][0]
        started = response | {"status": "in_progress", "output": [], "usage": None}
        yield {"type": "response.created", "response": started}
        if _ending(reply) == "EMPTY":  # Its last event is this API's finish reason.
            return
        empty = item | {"content": []} if is_text else item
        yield {"type": "response.output_item.added", "output_index": 0, "item": empty}
        place = {"item_id": item["id"], "output_index": 0, "content_index": 0}
        for chunk in reply.chunks if is_text else ():
            item["content"][0]["text"] += chunk
            yield {"type": "response.output_text.delta", "delta": chunk, **place}
        if _ending(reply) != "CUT":
            yield {"type": "response.output_item.done", "output_index": 0, "item": item}
            yield {"type": f"response.{response['status']}", "response": response}


class Chat:
    troubles = troubles.OPENAI
    stops = (("WHOLE", "stop"), ("LIMIT", "length"), ("UNSAFE", "content_filter"))

    def history(self, body):
        for message in body["messages"]:
            if message["role"] == "tool":
                yield Message("tool", "\n".join(texts(message.get("content"))))
            else:
                yield from spoken(message["role"], message.get("content"))

    def shell(self, command, tools):
        return Call("bash", {"command": command})

    def whole(self, model, reply):
        part, reason = (reply, "tool_calls")
        if isinstance(reply, Say):
            part, reason = "".join(reply.chunks), _stop(self, reply)
        return self._response("chat.completion", message=self._part(part), finish_reason=reason)

    def stream(self, model, reply):
        kind, is_text = "chat.completion.chunk", isinstance(reply, Say)
        for part in reply.chunks if is_text else [reply]:
            yield _event(self._response(kind, delta=self._part(part)))
        if _ending(reply) == "CUT":
            return
        reason = _stop(self, reply) if is_text else "tool_calls"
        yield _event(self._response(kind, delta={}, finish_reason=reason))
        yield "data: [DONE]\n\n"

    def _response(self, kind, **choice):
        response = {"id": new_id("chat"), "object": kind, "created": 0, "model": "standin"}
        if choice.get("finish_reason"):
            tokens = {"prompt_tokens": INPUT_TOKENS, "completion_tokens": OUTPUT_TOKENS}
            response["usage"] = tokens | {"total_tokens": TOTAL_TOKENS}
        return response | {"choices": [{"index": 0, **choice}]}

    def _part(self, part):
        if isinstance(part, str):
            return {"role": "assistant", "content": part}
        function = {"name": part.name, "arguments": json.dumps(part.arguments)}
        call = {"index": 0, "id": new_id("call"), "type": "function", "function": function}
        return {"role": "assistant", "tool_calls": [call]}


class Gemini:
    troubles = troubles.GOOGLE
    stops = (("WHOLE", "STOP"), ("LIMIT", "MAX_TOKENS"), ("UNSAFE", "SAFETY"))

    def history(self, body):
        for content in body["contents"]:
            role = "user" if content.get("role") == "user" else "assistant"
            for part in content["parts"]:
                if "functionResponse" in part:
                    yield Message("tool", json.dumps(part["functionResponse"]["response"]))
                else:
                    yield from spoken(role, [part])

    def shell(self, command, tools):
        return Call("run_shell_command", {"command": command})

    def whole(self, model, reply):
        part = "".join(reply.chunks) if isinstance(reply, Say) else reply
        return self._response(part, _stop(self, reply))

    def stream(self, model, reply):
        for part in reply.chunks if isinstance(reply, Say) else [reply]:
            yield _event(self._response(part))
        if _ending(reply) != "CUT":
            yield _event(self._response("", _stop(self, reply)))

    def _response(self, part, stop=None):
        if isinstance(part, Call):
            content = {"functionCall": {"name": part.name, "args": part.arguments}}
        else:
            content = {"text": part}
        candidate = {"index": 0, "content": {"role": "model", "parts": [content]}}
        if stop is None:
            return {"candidates": [candidate]}
        tokens = {"promptTokenCount": INPUT_TOKENS, "candidatesTokenCount": OUTPUT_TOKENS}
        return {
            "candidates": [candidate | {"finishReason": stop}],
            "usageMetadata": tokens | {"totalTokenCount": TOTAL_TOKENS},
        }


BY_PATH_ENDING = {
    "/messages": Anthropic(),
    "/responses": Responses(),
    "/chat/completions": Chat(),
    ":generateContent": Gemini(),
    ":streamGenerateContent": Gemini(),
}
