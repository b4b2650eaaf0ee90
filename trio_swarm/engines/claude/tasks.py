"""Headless Claude Code's background tasks, each of which lasts until the turn that it causes.

Claude takes a task off its list a moment before it begins the turn that reports on it. An agent
that looked idle for that moment would end a `wait` early. So a finished task is kept until that
turn begins, or until Claude says that it is idle.
"""

from msgspec import Struct

from trio_swarm.engines.base import Json, Report, as_text

_OF_A_MODEL = ("local_agent", "remote_agent", "local_workflow")


class Tasks(Struct, omit_defaults=True):
    running: dict[str, str] = {}
    """Titles by id."""
    finished: dict[str, str] = {}
    """Those that Claude may yet begin a turn for."""
    inherited: list[str] = []
    """Those that were there when the running turn began."""
    says_when_idle: bool = False
    """If it does not, nothing would release a finished task that causes no turn."""

    def hear_list(self, tasks: list[Json], is_working: bool, report: Report) -> None:
        self.running = {
            as_text(task["task_id"]): as_text(task.get("description", "task"))
            for task in tasks
            if not task.get("ambient")  # Watchers and housekeeping, which may never end.
        }
        self._publish(is_working, report)
        report.subagents(any(task.get("task_type") in _OF_A_MODEL for task in tasks))

    def hear_end(self, notification: Json) -> None:
        task = notification["task_id"]
        if self.says_when_idle and task in self.running and notification["status"] != "stopped":
            self.finished[task] = self.running[task]

    def hear_state(self, state: str, report: Report) -> None:
        self.says_when_idle = True
        if state == "idle":
            self.release(report)

    def begin_turn(self, report: Report, *, is_caused_by_task: bool) -> None:
        if is_caused_by_task and self.finished:
            del self.finished[next(iter(self.finished))]
            self._publish(False, report)
        self.inherited = list(self.running | self.finished)

    def end_turn(self, report: Report) -> None:
        if self.finished:
            self._publish(False, report)

    def release(self, report: Report) -> None:
        if self.finished:
            self.finished = {}
            self._publish(False, report)

    def _publish(self, is_working: bool, report: Report) -> None:
        # A turn that both starts and outlasts a task has usually taken in its report already.
        finished = {
            task: title
            for task, title in self.finished.items()
            if not is_working or task in self.inherited
        }
        report.background(list((finished | self.running).values()))
