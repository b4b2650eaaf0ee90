"""The new agent that a job starts for each of its runs."""

from msgspec.structs import replace

from trio_swarm.agents import Agent, Roster, launch_plan
from trio_swarm.backlog import drafting
from trio_swarm.protocol import methods
from trio_swarm.protocol.errors import Code, SwarmError
from trio_swarm.system import git
from trio_swarm.worktrees import origin

_NOT_FOR_A_JOB = ("prompt", "name", "key", "after", "at", "conversation", "mcp_servers", "timeout")


async def template(
    roster: Roster, job: methods.AddJob, caller: Agent | None
) -> tuple[methods.Spawn, dict[str, str]]:
    """Check what each run is to be started with. Also returns the secrets in its environment."""
    asked = job.spawn
    assert asked is not None
    if wrong := next((name for name in _NOT_FOR_A_JOB if getattr(asked, name)), None):
        raise SwarmError(Code.INVALID_PARAMS, f"`{wrong}` cannot be given for a job's agents.")
    if "," in (asked.engine or ""):
        raise SwarmError(Code.INVALID_PARAMS, "A job starts one agent, so it takes one engine.")
    env = launch_plan.capture(caller.store.env() if caller and asked.env is None else asked.env)
    if asked.worktree is None and await origin.is_in_repository(asked.cwd, git.undirected(env)):
        asked = replace(asked, worktree=True)
    asked = replace(asked, env=env, scope=asked.scope or job.name)
    drafter = drafting.Drafter(roster, caller)
    plan = await drafter.plan(replace(asked, prompt=job.prompt, timeout=job.timeout))
    spec = (trial := await drafter.draft(plan)).change.spec
    # By then the person may have switched branches, or installed another engine.
    if plan.origin and not (asked.base or asked.from_):
        asked = replace(asked, base=plan.origin.base_branch)
    asked = replace(asked, engine=spec.engine, permissions=spec.permissions, sandbox=spec.sandbox)
    return asked, trial.secrets


async def start(roster: Roster, asked: methods.Spawn, job: str) -> Agent:
    return (await drafting.spawn(roster, asked, None, job))[0]
