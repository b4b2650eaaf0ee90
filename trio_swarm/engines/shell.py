"""The built-in engine whose prompts are shell scripts. `system/shell_runner.py` is its process."""

import os
from collections.abc import Sequence
from typing import Self

from trio_swarm.engines import shell_effects
from trio_swarm.engines.base import (
    Dialogue,
    Engine,
    Invocation,
    Json,
    Report,
    Setup,
    unsupported,
    unsupported_profile,
)
from trio_swarm.engines.images import Image
from trio_swarm.protocol.errors import Code
from trio_swarm.protocol.records import Reason
from trio_swarm.system import programs

_RUNNER = "shell_runner.py"
_FOLDER_GONE = Reason(
    Code.CWD_NOT_FOUND, "The script was not run: the folder that it was queued for is gone."
)
_CHANGES_LOST = Reason(
    Code.CONVERSATION_LOST,
    "The script was not run: the folder or variables that an earlier one was to set for it "
    "did not carry over.",
)
_MAYBE_LOST = Reason(
    Code.DAMAGED_RECORD,
    "The script was not run: a damaged one ahead of it may have been meant to set its folder.",
)


def invoke(setup: Setup) -> Invocation:
    if setup.model or setup.provider:
        raise unsupported("shell", "model" if setup.model else "provider")
    if setup.key or setup.config_dir:
        raise unsupported_profile("shell", "key" if setup.key else "config_dir")
    runner = [programs.PYTHON, "-I", "-S", os.path.join(setup.folder, _RUNNER), setup.folder]
    argv = [*runner, *setup.command, *setup.args]
    return Invocation(argv, dict(setup.env), {_RUNNER: programs.SHELL_RUNNER})


class Shell(Dialogue):
    protocol = "shell"
    takes_prose = False

    effects: tuple[str, ...] = ()
    """The commands by which the latest script may change the folder or the variables."""

    @classmethod
    def open(cls, setup: Setup, report: Report) -> Self:
        report.send({"type": "open", "conversation": setup.conversation})
        return cls()

    def prompt(self, turn: str, text: str, report: Report, images: Sequence[Image] = ()) -> None:
        self.effects = shell_effects.effects_of(text)
        report.send({"type": "run", "turn": turn, "script": text})

    def cancel(self, report: Report) -> None:
        report.send({"type": "cancel"})

    def cut_short(self, report: Report) -> None:
        report.fail_queued(
            _CHANGES_LOST, lambda queue: shell_effects.dependents(queue, self.effects)
        )

    def prompt_lost(self, report: Report) -> None:
        report.fail_queued(_MAYBE_LOST, lambda queue: shell_effects.dependents(queue, ["cd"]))

    def read(self, message: Json, report: Report) -> None:
        match message["type"]:
            case "text":
                report.text(message["text"], message["turn"])
            case "ready":
                report.conversation(message["conversation"])
                report.ready()
            case "lost":
                report.refuse(Code.CONVERSATION_LOST, message["text"])
            case "notice":
                report.notice(message["text"])
            case "background":
                report.background(message["tasks"])
            case "done":
                report.end_turn("done")
            case "cancelled":
                report.end_turn("cancelled")
            case "failed":
                report.end_turn("failed", Reason(Code.SCRIPT_FAILED, message["text"]))
            case kind:
                report.unknown(kind)
        if message.get("lost") == "changes":
            self.cut_short(report)
        elif message.get("lost") == "folder":
            report.fail_queued(_FOLDER_GONE, lambda queue: shell_effects.dependents(queue, ["cd"]))
        if absent := message.get("absent"):  # Each queued script would fail in the same way.
            report.refuse(Code.ENGINE_NOT_FOUND, absent)


ENGINE = Engine(
    name="shell",
    command=["bash"],
    fallback=["/bin/sh"],
    install="install bash",
    dialogue=Shell,
    invoke=invoke,
)
