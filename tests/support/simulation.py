"""A roster on MockClock: the real agent task and store, with a keeper that lives in memory."""

import json
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

import trio
import trio.testing

from tests.support.fake_tmux import FakePaneHandle, FakeTmux
from trio_swarm.agents import spawning
from trio_swarm.agents.context import Context
from trio_swarm.agents.roster import Roster
from trio_swarm.backlog import job_agents
from trio_swarm.config import SettingsFile
from trio_swarm.goals import driver as goals
from trio_swarm.goals import stages
from trio_swarm.jobs.runner import Runner
from trio_swarm.keeper.exit import Exit
from trio_swarm.keeper.link import Greeting
from trio_swarm.limits.enforcer import Enforcer
from trio_swarm.protocol import methods
from trio_swarm.restore.survey import Survey
from trio_swarm.system.places import Places

MILLISECOND = 0.001


class FakeKeeper:
    """Both the handle and the link, around a `shell` engine that does what the test says."""

    def __init__(self):
        self.launches = []
        self.frames = []
        self.answers_handshake = self.obeys_end = self.finishes_turns = True
        self.crashes_on_prompt = False
        self.refusals = 0
        self.closed, self.is_stalled = True, False
        self.on_input = lambda: None
        self._spool, self._exit, self._news = b"", None, trio.Event()

    def say(self, **message):
        self._spool += json.dumps(message).encode() + b"\n"
        self._news.set()

    def die(self, status, cause="exited"):
        self._exit, self.closed, self.ending = Exit(status, cause), True, True
        self._news.set()

    async def start(self, orders):
        self.launches.append(trio.current_time())
        self.closed = self.ending = False
        self.delivered, self.greeting = 0, Greeting(1)

    def is_running(self):
        return not self.closed

    async def connect(self):
        return self

    def read(self, offset):
        return self._spool[offset:]

    def stretch_at(self, offset):
        return None, None

    def last_greeting(self):
        return None

    async def is_anything_held(self):
        return False

    def exit(self):
        return self._exit

    async def note_descendants(self):
        pass

    def last_alive(self, offset):
        return 0

    async def sweep(self, engine, session=None, *, keeper_too=False):
        if keeper_too:
            self.die(-9, "asked")
        return []

    def discard(self):
        self._spool, self._exit = b"", None

    async def run(self, on_news):
        while not self.closed:
            await self._news.wait()
            self._news = trio.Event()
            on_news()

    def send_input(self, frame):
        self.on_input()
        self.delivered += 1
        self.frames.append(order := json.loads(frame))
        if order["type"] == "open" and self.answers_handshake:
            self.say(type="ready", conversation="c")
        elif order["type"] == "run" and self.crashes_on_prompt:
            self.die(1)
        elif order["type"] == "run" and self.finishes_turns:
            self.say(type="done")

    def end(self):
        self.ending = True
        if self.obeys_end:
            self.die(-15, "asked")

    def seen(self, *_):
        pass

    release = idle = seen

    async def call_off_idle(self, offset):
        pass


@dataclass(frozen=True)
class SimulatedContext(Context):
    simulation: "Simulation" = None

    @property
    def tmux(self):
        return self.simulation.tmux

    def pane(self, agent):
        return FakePaneHandle(self.tmux, agent)

    def keeper(self, agent):
        return self.simulation.keeper_of(agent)


class Simulation:
    def __init__(self, root, clock, nursery):
        self.root, self.keeper, self._clock = root, FakeKeeper(), clock
        self.epoch = datetime(2027, 1, 5, 9, tzinfo=UTC)
        """Add to it to step the wall clock, or to suspend the machine."""
        self.keepers = {}
        """By agent's name, for those that do not share `keeper`."""
        self.tmux = FakeTmux()
        self._nursery = nursery
        self._load()

    def keeper_of(self, agent):
        return self.keepers.get(agent.spec.name, self.keeper)

    def _load(self, may_launch=True):
        places = Places.find(self.root)
        settings = SettingsFile(places.settings)
        self.enforcer, self.survey, self.news = Enforcer(settings), Survey(may_launch), []
        self.summary = self.survey.summary
        self.context = SimulatedContext(
            places,
            settings,
            (self.enforcer, goals.GoalGate()),
            before_commit=stages.follow,
            on_pane_lost=self.survey.follow,
            simulation=self,
        )
        self.roster = Roster(self.context, self._nursery)
        self.roster.load()
        self.enforcer.watch(self.roster)
        self.jobs = Runner(self.roster, self.news.append, job_agents.start, self.now)
        self.parts = trio.CancelScope()
        self._nursery.start_soon(self._run_parts, self.parts, self.enforcer, self.jobs)

    async def _run_parts(self, scope, *parts):
        with scope:
            async with trio.open_nursery() as nursery:
                for part in parts:
                    nursery.start_soon(part.run)
                nursery.start_soon(goals.run, self.roster)

    def now(self):
        return self.epoch + timedelta(seconds=self._clock.current_time())

    def configure(self, text):
        (self.root / "config.toml").write_text(text)

    async def restart_daemon(self, may_launch=True, meanwhile=lambda: None):
        await self.pass_time(0)
        self.parts.cancel()
        for agent in self.roster.agents.values():
            await self.roster.end_task(agent)
        meanwhile()
        self._load(may_launch)
        self.agent = self.roster.agents[self.agent.id]
        self._nursery.start_soon(self.survey.run, self.roster)
        await self.pass_time(0)

    async def spawn(self, prompt=None, cwd=None, engine="shell", **params):
        env = {"PATH": str(self.root), "HOME": str(self.root), "X": "1"} | params.pop("env", {})
        asked = methods.Spawn(str(cwd or self.root), engine, prompt, env=env, **params)
        self.agent = await spawning.spawn(self.roster, asked)
        await self.pass_time(0)
        return self.agent

    async def pass_time(self, seconds):
        await trio.testing.wait_all_tasks_blocked()
        self._clock.jump(seconds)
        await trio.testing.wait_all_tasks_blocked()

    async def run_for(self, seconds):
        """In small steps, so that each timer can set the next."""
        for _ in range(round(seconds * 4)):
            await self.pass_time(0.25)

    async def changes_at(self, seconds, observe):
        """What `observe` gives 1 ms before that much time has passed, and when it has."""
        await self.pass_time(0)
        due = trio.current_time() + seconds
        await self.pass_time(seconds - MILLISECOND)
        before = observe()
        await self.pass_time(due - trio.current_time())
        return before, observe()

    def state(self):
        return self.agent.ledger.state

    def status(self, number=1):
        return self.agent.turn(number).status
