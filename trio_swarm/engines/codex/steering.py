"""The steers that headless Codex has been offered.

It takes one in before its next call of the model, and shows that as a user's message with our id.
An interrupt drops what it has not taken. After an error that ends the run, it still adds a steer to
the history, where no model has seen it. That one must not be sent again, so its turn is started at
once, with no input.
"""

from msgspec import Struct

from trio_swarm.engines.base import Report


class Steers(Struct, omit_defaults=True):
    open: list[str] = []
    unanswered: list[str] = []
    """Those that are in the history, and have had no call of the model."""
    is_failing: bool = False

    def hear_message(self, turn: object, report: Report) -> None:
        if isinstance(turn, str) and turn in self.open:
            self.open.remove(turn)
            if self.is_failing:
                self.unanswered.append(turn)
            else:
                report.steer_taken(turn)

    def give_back(self, turn: str, report: Report) -> None:
        if turn in self.open:
            self.open.remove(turn)
            report.steer_returned(turn)

    def end_run(self, report: Report) -> None:
        for turn in list(self.open):
            self.give_back(turn, report)
        self.is_failing = False

    def take_unanswered(self, report: Report) -> None:
        for turn in self.unanswered:
            report.steer_taken(turn)
        self.unanswered = []
