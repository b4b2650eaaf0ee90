"""When the success of an agent's goal is also that of one of its prompts. Pure."""

from collections.abc import Iterable

from trio_swarm.protocol.records import Turn


def own_ending(turns: Iterable[Turn]) -> Turn | None:
    """Return the turn that says how a prompt went, unless a goal that was met says that.

    `turns` are the prompt's and all later ones. A goal can be met by later prompts alone, so its
    success does not cover a prompt that never ran, or that ended badly and was not picked up again.
    It does cover one that a person cancelled in order to correct it.
    """
    last = next(later := iter(turns))
    roots = {last.id, last.continues, last.joined} - {None}
    while last.status != "done" and (turn := next(later, None)):
        is_pickup = turn.source == "restore" and turn.continues in roots
        last = turn if is_pickup or turn.id == last.continued_by else last
    is_covered = last.started_at and not last.error and last.status != "interrupted"
    return None if is_covered else last
