"""Programs that send no signals: a plain shell, and any `protocol = "terminal"` engine."""

import os
from typing import Self

from trio_swarm.engines.base import Invocation, Setup, unsupported, unsupported_profile
from trio_swarm.engines.tui_base import Sight, Tui, TuiReport, View

PLACEHOLDER = "{conversation}"


class Program(Tui):
    name = "terminal"

    @classmethod
    def invoke(cls, setup: Setup) -> Invocation:
        if setup.model or setup.provider:
            raise unsupported(
                cls.name, "model or provider", "Give the program's own flags after --."
            )
        if setup.key or setup.config_dir:
            raise unsupported_profile(cls.name, "key" if setup.key else "config_dir")
        conversation = setup.conversation or setup.unused_id
        argv = [word.replace(PLACEHOLDER, conversation) for word in setup.command]
        return Invocation([*argv, *setup.args], dict(setup.env))

    @classmethod
    def open(cls, setup: Setup, report: TuiReport) -> Self:
        if setup.can_resume:
            report.conversation(setup.conversation or setup.unused_id)
        return cls()

    @property
    def confirms_prompts(self) -> bool:
        return False

    def see(self, view: View, report: TuiReport) -> Sight:
        return "idle" if view.screen.strip() else "starting"


class PlainShell(Program):
    name = "shell"

    @classmethod
    def invoke(cls, setup: Setup) -> Invocation:
        """Run the person's own shell, if their environment names one."""
        invocation = super().invoke(setup)
        if os.path.isabs(shell := setup.env.get("SHELL", "")):
            invocation.argv[: len(setup.command)] = [shell]
        return invocation

    @classmethod
    def open(cls, setup: Setup, report: TuiReport) -> Self:
        return cls()

    def see(self, view: View, report: TuiReport) -> Sight:
        return "idle"
