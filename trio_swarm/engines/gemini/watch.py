"""What Gemini CLI knows of its model's replies, and tells neither over ACP nor in its transcript.

In its process, `watch.mjs` passes on how each reply ended, what a hook refused, and what each call
of the model used. Hooks could say some of that, but they cannot be given for one launch. It
also stops two things that Gemini has no setting for: endless retries, and unasked commands.
"""

from msgspec import Struct

from trio_swarm.engines.base import Json, Report, as_amount, as_object
from trio_swarm.protocol.errors import Code
from trio_swarm.protocol.records import Reason, Usage

_CUTS = {
    "MAX_TOKENS": "The model's reply was cut off at its output limit.",
    "SAFETY": "The model's reply was stopped by a safety filter.",
}
_UNWATCHED = (
    "This Gemini CLI cannot be watched, so a cut reply may be taken for a whole one, and commands "
    "that it thinks harmless run unasked. Run a tested version, with no launcher such as npx."
)


class Replies(Struct, omit_defaults=True):
    is_watched: bool = False
    """Whether the script has spoken. An older launch has none."""
    was_asked: bool = False
    """Whether the model has answered since the prompt."""
    is_whole: bool = False
    """Whether the reply to the latest request has ended as it should."""
    trouble: Reason | None = None
    """Why the turn would not be done, if it ended now."""

    def hear(self, signal: Json, report: Report) -> None:
        kind, why = signal["watched"], str(signal.get("why") or "")
        self.is_watched = kind != "nothing"
        match kind:
            case "nothing":
                report.notice(_UNWATCHED)
            case "usage":
                if usage := _usage(as_object(signal["usage"])):
                    report.usage(usage, signal.get("model"))
            case "request" | "retry":
                self.was_asked &= not signal.get("isFirst")
                self.is_whole, self.trouble = False, None
            case "agent_execution_stopped" if self.is_whole:
                pass  # An AfterAgent hook comes after the reply, and cannot take that back.
            case "agent_execution_stopped" | "agent_execution_blocked" if self.was_asked:
                self.trouble = Reason(Code.ENGINE_ERROR, f"A hook stopped the turn: {why}")
            case "agent_execution_stopped" | "agent_execution_blocked":
                self.trouble = refusal(why)
            case "finished" if self.trouble is None:  # A hook may put a reply in the model's place.
                self.was_asked, self.is_whole = True, why == "STOP"
                if why != "STOP":
                    cut = _CUTS.get(why, f"The model's reply was stopped before its end: {why}.")
                    self.trouble = Reason(Code.ENGINE_ERROR, cut)
            case "invalid_stream" if self.trouble is None:
                broke = f"The model's reply broke off before its end. {why}"
                self.trouble = Reason(Code.ENGINE_ERROR, broke)

    def take_trouble(self) -> Reason | None:
        """Why the turn that is ending is not done."""
        trouble, self.trouble = self.trouble, None
        return trouble


def refusal(words: str) -> Reason:
    return Reason(Code.PROMPT_REFUSED, f"A hook refused the prompt: {words}")


def _usage(counts: Json) -> Usage | None:
    """Its input includes what was cached, and its output leaves thoughts out."""
    given, made, thought, cached = (
        int(as_amount(counts.get(f"{name}_token_count")) or 0)
        for name in ("input", "output", "thoughts", "cached_content")
    )
    return Usage(given - cached, made + thought, cached or None) if given or made else None
