"""The steers that headless Claude Code has been offered.

A steer is one more `user` message. Claude takes it in after a tool or, if none comes, begins a turn
for it by itself. Either way it says that the message has `started`. It says so too of one that a
hook then refuses, so within a turn the steer counts as taken only once the model is called.
"""

from msgspec import Struct

from trio_swarm.engines.base import Report
from trio_swarm.protocol.records import Reason


class ClaudeSteers(Struct, omit_defaults=True):
    offers: int = 0
    queued: dict[str, str] = {}
    """The turn of each that is in Claude's queue, by its uuid."""
    started: dict[str, str] = {}
    cut: list[str] = []
    """The turns of those that were over before the model was called."""

    def hear_state(self, steer: str, state: str, report: Report, *, is_working: bool) -> bool:
        """Returns whether Claude has begun a turn for that message."""
        if steer in self.started:
            self.cut.append(self.started.pop(steer))
        if state == "queued" or (turn := self.queued.pop(steer, None)) is None:
            return False
        if state != "started":
            report.steer_returned(turn)
        elif is_working:
            self.started[steer] = turn
        else:
            report.steer_taken(turn)
        return state == "started" and not is_working

    def hear_refusal(self, why: Reason, report: Report) -> bool:
        """Returns whether it was of a steer."""
        if is_of_steer := bool(self.cut):
            report.steer_refused(self.cut.pop(0), why)
        return is_of_steer

    def hear_model(self, report: Report) -> None:
        for turn in self.started.values():
            report.steer_taken(turn)
        self.started = {}

    def end_turn(self, report: Report) -> None:
        self.hear_model(report)
        for turn in self.cut:  # They are in the history all the same.
            report.steer_taken(turn)
        self.cut = []
