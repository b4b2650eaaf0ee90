"""The parts of Codex's screen."""

import re
from dataclasses import dataclass

from trio_swarm.engines.tui_base import View, unstyled

_PLACEHOLDER = re.compile(r"\x1b\[(0;)?2m.*")
_PROMPT_MARKS = ("\u203a", "»")
_MOST_FOOTER_LINES = 4
_ERROR = re.compile(r"(?m)^■ (.*(?:\n.*\S.*)*)")
_HOOK = re.compile(r"(?:Blocked by hook|Hook stopped) *((?:\n  .*\S.*)*)")
_TERMINALS = re.compile(r"(?m)^  (\d+ background terminals?) running · /ps.*\s*\Z")


@dataclass(frozen=True)
class InputBox:
    above: str
    is_empty: bool
    """Whether it is empty and has the cursor, so that what is typed would go there."""
    footer: str

    @property
    def latest(self) -> str:
        """The last prompt above it, and all that came of that."""
        return re.split(f"(?m)^[{''.join(_PROMPT_MARKS)}] ", self.above)[-1]

    @property
    def shows_prompt(self) -> bool:
        return self.latest != self.above

    @property
    def error(self) -> str | None:
        errors = _ERROR.findall(self.latest.rpartition("\n>> Code review started")[2])
        return " ".join(errors[-1].split()) if errors else None

    @property
    def hook_words(self) -> str | None:
        """What a hook said, if its refusal is all that came of the last prompt."""
        _, *blocks = re.split("(?m)^[■•] ", self.latest)
        refusals = [_HOOK.match(block) for block in blocks]
        if not (refusals and all(refusals)):
            return None
        return " ".join(" ".join(found[1] for found in refusals if found).replace("└", "").split())

    @property
    def complaint(self) -> str | None:
        marked = re.findall(r"(?m)^[■•].*", self.latest)
        return marked[-1] if marked and marked[-1].startswith("■") else None

    @property
    def terminals(self) -> list[str]:
        """What it says of the commands that are still running."""
        return _TERMINALS.findall(self.above)


def input_box(view: View) -> InputBox | None:
    """Find the input, between the last two rules. None if a dialog has taken its place."""
    lines = view.screen.split("\n")
    rules = [at for at, line in enumerate(lines) if line.startswith("─" * 10)]
    if len(rules) < 2:
        return None
    first, end = rules[-2] + 1, rules[-1]
    footer = [line.strip() for line in lines[end + 1 :] if line.strip()]
    if not lines[first].startswith((*_PROMPT_MARKS, "!")) or len(footer) > _MOST_FOOTER_LINES:
        return None
    typed = unstyled(_PLACEHOLDER.sub("", "\n".join(view.styled.split("\n")[first:end]))).strip()
    is_empty = typed in _PROMPT_MARKS and view.cursor == (2, first)
    return InputBox("\n".join(lines[: first - 1]), is_empty, "\n".join(footer))
