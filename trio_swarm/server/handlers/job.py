"""The methods about jobs."""

import trio
from msgspec.structs import replace

from trio_swarm.agents import authority
from trio_swarm.backlog import job_agents
from trio_swarm.jobs import editing, libraries
from trio_swarm.jobs.schedule import Schedule
from trio_swarm.protocol import methods, records
from trio_swarm.protocol.errors import Code, SwarmError
from trio_swarm.server.call import Call, handler

_CHANGES_JOBS = authority.OnlyWithAll("add or change a job")


@handler(authority=_CHANGES_JOBS)
async def add(call: Call, asked: methods.AddJob) -> records.Job:
    if (asked.agent is None) == (asked.spawn is None):
        raise SwarmError(Code.INVALID_PARAMS, "A job needs either `agent` or `spawn`.")
    if asked.spawn is None:
        return await editing.add(call.services.jobs, asked)
    spawn, secrets = await job_agents.template(call.roster, asked, call.caller())
    return await editing.add(call.services.jobs, replace(asked, spawn=spawn), secrets)


@handler(authority=authority.any_agent)
async def list_jobs(call: Call, asked: methods.ListJobs) -> methods.JobList:
    call.services.jobs.registry.refresh()
    return methods.JobList(call.services.jobs.describe())


@handler(authority=_CHANGES_JOBS)
async def update(call: Call, asked: methods.UpdateJob) -> records.Job:
    return await editing.update(call.services.jobs, asked)


@handler(authority=_CHANGES_JOBS)
async def remove(call: Call, asked: methods.RemoveJob) -> methods.RemovedJob:
    return methods.RemovedJob(await editing.remove(call.services.jobs, asked.job))


@handler(authority=authority.OnlyWithAll("run a job"))
async def run(call: Call, asked: methods.RunJob) -> records.Run:
    entry = call.services.jobs.registry.find(asked.job)
    if (agent := call.roster.agents.get(entry.record.agent)) and not agent.survey.is_done:
        call.step_aside()  # It waits for the survey, which a silent keeper can hold up.
    return await call.services.jobs.fire_now(entry)


@handler(authority=authority.any_agent)
async def history(call: Call, asked: methods.JobHistory) -> methods.RunPage:
    entry = call.services.jobs.registry.find(asked.job)
    await call.services.jobs.catch_up(entry)
    runs = entry.record.history
    return methods.RunPage(runs[-asked.limit :], more=len(runs) > asked.limit)


@handler(authority=authority.any_agent)
async def next_times(call: Call, asked: methods.NextTimes) -> methods.Times:
    await libraries.load()
    schedule, times = Schedule(asked.cron, asked.tz), [asked.after or call.services.jobs.now()]
    for _ in range(asked.count):
        times.append(schedule.next_after(times[-1]))
        await trio.lowlevel.checkpoint()
    return methods.Times(times[1:], schedule.zone.key)
