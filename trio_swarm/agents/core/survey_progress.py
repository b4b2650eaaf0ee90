"""How much this daemon has found out about an agent that an earlier one left. Pure.

    PROBING    The log speaks of an engine, which may or may not have survived.
    PROBED     That is known, and the engine's output has been read.
    DONE       The agent's state says so too. Until now, clients are told `starting`.

An agent only moves down this list, and one that is new or was left at rest begins at its end. None
of this is stored, because every daemon has to look for itself.
"""

import enum

from trio_swarm.agents.core.ledger import Ledger
from trio_swarm.agents.core.stored import Spec
from trio_swarm.protocol.errors import Code


class SurveyStage(enum.IntEnum):
    PROBING = enum.auto()
    PROBED = enum.auto()
    DONE = enum.auto()


class SurveyProgress:
    def __init__(
        self, stage: SurveyStage = SurveyStage.DONE, loaded_turns: int | None = None
    ) -> None:
        self._stage = stage
        self.loaded_turns = loaded_turns
        """How many turns the log had when it was loaded, until it is known not to be a backup."""
        self.has_stray = False
        """Whether a keeper or a pane lives that the log does not speak of."""

    @classmethod
    def of_loaded(cls, spec: Spec, ledger: Ledger) -> "SurveyProgress":
        if ledger.launch is not None:
            # A log that has lost lines is behind its engine too, but is dealt with as damage.
            failure = ledger.launch.failure
            is_damaged = failure is not None and failure.code == Code.DAMAGED_RECORD
            return cls(SurveyStage.PROBING, None if is_damaged else ledger.turns)
        is_settled = ledger.is_at_rest and not ledger.queue and not spec.terminal
        return cls(SurveyStage.DONE if is_settled else SurveyStage.PROBED, ledger.turns)

    @property
    def is_probed(self) -> bool:
        return self._stage >= SurveyStage.PROBED

    @property
    def is_done(self) -> bool:
        return self._stage is SurveyStage.DONE

    def mark_probed(self) -> None:
        self._stage = max(self._stage, SurveyStage.PROBED)

    def mark_done(self) -> None:
        self._stage = SurveyStage.DONE

    def mark_log_checked(self) -> None:
        self.loaded_turns, self.has_stray = None, False
