"""Words for what an undo or a fork has done."""

from trio_swarm.client.blocking import Json
from trio_swarm.system import handover_words

MEMORIES = {
    "history": "The model remembers the conversation that it was forked from.",
    "brief": handover_words.BRIEF,
    "none": handover_words.NOTHING,
}


def undone(done: Json, name: str) -> str:
    turns = [
        f"{word} {', '.join(done[field])} of {name}."
        for word, field in (("Undid", "undone"), ("Restored", "restored"))
        if done[field]
    ]
    lines = [" ".join(turns) or f"No turn of {name} was undone, since none came later."]
    if done["memory"] == "brief":
        lines.append(MEMORIES["brief"])
    if saved := done["saved"]:
        lines.append(f"Its files are put back. What was there is saved as {saved['ref']}.")
    else:
        lines.append("It has no worktree, so no file was touched.")
    return "\n".join([*lines, f"To come back: swarm undo --to {done['back']} {done['name']}"])
