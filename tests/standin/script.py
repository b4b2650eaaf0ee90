"""What the model says, in no dialect."""

import json
import os
import re
import time
import uuid
from collections.abc import Iterable
from dataclasses import dataclass

INPUT_TOKENS, OUTPUT_TOKENS = 100, 10
_TICK_SECONDS = 0.25
_GATE_SECONDS = 120
_DIRECTIVE = re.compile(r"\b(RUN|TOOL|SLOW|GATE|CUTGATE|FAIL): *(.+)|\b(RECALL)\b")
_VERDICT = re.compile(r"VERDICT: (met|unmet|impossible)")
# In a task: its reviewer approves a change that adds this word, and otherwise asks for a command.
_REVIEW = re.compile(r"REVIEW: unless (\w+), (.+)")
# In a task: every later prompt that has no directive is answered by running this command.
_ALWAYS = re.compile(r"\bALWAYS (RUN): (.+)")
_BAD_ENDING = re.compile(r"(CUT|LIMIT|UNSAFE): (.*)|(EMPTY)$")
# How engines, in the user's role, ask the model to finish a reply.
_GO_ON = ("Output token limit hit", "Your response above was stopped", "System: Please continue")
# Context that engines send in the user's role. No user typed it.
_INJECTED = re.compile(
    r"<(system-reminder|session_context|environment_context|turn_aborted)>.*?</\1>|^# AGENTS\.md.*"
    r"|\[Image: source: [^]]*\]",
    re.DOTALL,
)


@dataclass(frozen=True)
class Message:
    role: str
    text: str


@dataclass(frozen=True)
class Say:
    chunks: Iterable[str]
    ending: str = "WHOLE"
    """Or the directive that spoils it: CUT, LIMIT, UNSAFE or EMPTY."""


@dataclass(frozen=True)
class Call:
    name: str
    arguments: dict | str  # A string is the source text for a free-form tool.


@dataclass(frozen=True)
class Fail:
    cause: int | str
    """An HTTP status, or a trouble with the account."""


def new_id(prefix):
    return f"{prefix}_{uuid.uuid4().hex[:24]}"


def texts(content):
    if isinstance(content, str):
        return [content]
    return [part["text"] for part in content or [] if "text" in part]


def spoken(role, content):
    if role not in ("user", "assistant"):
        return []
    said = (_INJECTED.sub("", text).strip() for text in texts(content))
    return [Message(role, text) for text in said if text]


def decide(history, tools, shell):
    """`shell` makes the call that runs a command. A malformed directive raises ValueError."""
    said = [message.text for message in history if message.role == "user"]
    if tools and said and said[-1].startswith("LOOP: "):
        # Each call differs, because some engines stop a model that repeats itself.
        return shell(f"{said[-1].removeprefix('LOOP: ')} # {len(history)}", tools)
    if history and history[-1].role == "tool":
        return _words(f"RESULT: {history[-1].text}")
    if not tools and said and (verdict := _VERDICT.search(said[-1])):
        ruling = {"ok": verdict[1] == "met", "impossible": verdict[1] == "impossible"}
        return Say([json.dumps(ruling | {"reason": f"scripted {verdict[1]}"})])
    typed = next((text for text in reversed(said) if not text.startswith(_GO_ON)), "")
    if tools and (bad := _BAD_ENDING.match(typed)):
        return Say([bad[2]] if bad[2] else [], ending=bad[1] or bad[3])
    if history and history[-1].role == "assistant":
        return _words("NOTED")  # The engine woke itself: the script must not run again.
    *earlier, prompt = said or [""]
    prompt = prompt.rpartition("</brief>")[2].lstrip() if "</brief>" in prompt else prompt
    if tools and (review := _REVIEW.search(prompt)) and "<change>" in prompt:
        is_good = f"\n+{review[1]}" in prompt
        return Say(["VERDICT: APPROVE" if is_good else f"RUN: {review[2]}\nVERDICT: REJECT"])
    found = _DIRECTIVE.search(prompt) or _ALWAYS.search("\n".join(said))
    if found is None or not tools:  # A side request, such as for a title, only quotes the prompt.
        return _words(f"ECHO: {prompt}")
    argument = (found[2] or "").strip()
    match found[1]:
        case "RUN":
            return shell(argument, tools)
        case "TOOL":
            name, _, arguments = argument.partition(" ")
            return Call(name, json.loads(arguments or "{}"))
        case "SLOW":
            return Say(_ticks(float(argument)))
        case "GATE":
            return Say(_gated(argument))
        case "CUTGATE":
            return Say(_gated(argument), ending="CUT")
        case "FAIL":
            return Fail(int(argument) if argument.isdigit() else argument)
    return _words("RECALL: " + " | ".join(earlier))


def _words(text):
    return Say(re.findall(r"\s*\S+", text))


def _ticks(seconds):
    for tick in range(round(seconds / _TICK_SECONDS)):
        yield f"tick {tick} "  # Numbered, because Gemini CLI stops a reply that repeats itself.
        time.sleep(_TICK_SECONDS)
    yield "done"


def _gated(path):
    yield "before the gate"
    deadline = time.monotonic() + _GATE_SECONDS
    while not os.path.exists(path) and time.monotonic() < deadline:
        time.sleep(0.02)
    yield " and after it"
