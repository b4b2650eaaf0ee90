"""Find what the system withholds from the daemon, and so from every engine that it starts.

A command in a terminal cannot find out by itself: on macOS its rights are the terminal's, while the
daemon's are those of whatever started it.
"""

import os

import trio

from trio_swarm.agents.roster import Roster
from trio_swarm.agents.running import launch_plan
from trio_swarm.protocol.errors import SwarmError
from trio_swarm.protocol.methods import SystemReport
from trio_swarm.sandbox import bubblewrap
from trio_swarm.system.platforms import this_system

_FOLDER_SECONDS = 5


async def check_system(roster: Roster, cwd: str | None, path: str | None) -> SystemReport:
    """Only `cwd` and agents' folders are tried, since trying one can put a dialog on the screen."""
    specs = [agent.spec for agent in roster.agents.values()]
    folders = {spec.worktree.repository if spec.worktree else spec.cwd for spec in specs}
    if cwd and "\0" not in cwd:
        folders.add(cwd)
    refusals = [await _why_closed(it) for it in sorted(folders) if this_system.is_protected(it)]
    return SystemReport(
        keychain=this_system.why_no_keychain(),
        folders=list(filter(None, refusals)),
        keep_awake=await roster.context.keep_awake.why_unable(),
        sandbox=await trio.to_thread.run_sync(_why_no_sandbox, path),
    )


def _why_no_sandbox(path: str | None) -> str | None:
    try:
        program = bubblewrap.find(os.environ if path is None else {"PATH": path}, ())
        bubblewrap.check(program, afresh=True)
    except SwarmError as error:
        return error.message
    return None


async def _why_closed(folder: str) -> str | None:
    with trio.move_on_after(_FOLDER_SECONDS):
        try:
            await trio.to_thread.run_sync(launch_plan.check_folder, folder, abandon_on_cancel=True)
        except SwarmError as error:
            return error.message if this_system.protection_advice() in error.message else None
        return None
    return f"The folder {folder} does not open. The system may be asking for consent on its screen."
