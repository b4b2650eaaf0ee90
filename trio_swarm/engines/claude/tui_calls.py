"""Follow the calls of the model in the transcripts of Claude Code's interface, which no hook shows.

Rows are told apart by their time, because a resumed or forked transcript begins with old ones.
"""

from datetime import UTC, datetime

from msgspec import Struct, field

from trio_swarm.engines.base import Json, as_amount, as_object, object_in
from trio_swarm.engines.claude import failures
from trio_swarm.engines.claude.usage import Meter
from trio_swarm.engines.tui_base import TuiReport

_MAIN = ""
_REMEMBERED_TRANSCRIPTS = 200
_LAST_MILLISECOND = 1e13


class ModelCalls(Struct, omit_defaults=True):
    started: str | None = None
    """When the process started, written as the rows' times are."""
    read_until: dict[str, str] = {}
    """The time of the latest row that was taken, by subagent."""
    meter: Meter = field(default_factory=Meter)

    def begin(self, session: Json) -> None:
        started = as_amount(session.get("startedAt"))
        if self.started is None and started and 0 < started < _LAST_MILLISECOND:
            moment = datetime.fromtimestamp(started / 1000, UTC)
            self.started = moment.isoformat(timespec="milliseconds").replace("+00:00", "Z")

    def follow(self, transcript: str | None, report: TuiReport, subagent: str = _MAIN) -> None:
        """Report the usage and the changes of model that are new in a transcript."""
        if not (transcript and self.started):
            return
        if subagent:
            transcript = f"{transcript.removesuffix('.jsonl')}/subagents/agent-{subagent}.jsonl"
        since = latest = self.read_until.pop(subagent, self.started)
        for line in (report.read(transcript, from_end=True) or "").split("\n"):
            if '"usage"' not in line and '"model_refusal_fallback"' not in line:
                continue
            row = object_in(line)
            if (time := str(row.get("timestamp", ""))) <= since:
                continue
            latest = max(latest, time)
            if row.get("type") == "assistant":
                self.meter.count(as_object(row.get("message")), report)
            elif row.get("subtype") == "model_refusal_fallback":
                models = row.get("originalModel"), row.get("fallbackModel")
                report.notice(failures.fallback_notice(*models))
        self.read_until[subagent] = latest
        if len(self.read_until) > _REMEMBERED_TRANSCRIPTS:
            del self.read_until[next(name for name in self.read_until if name != _MAIN)]
