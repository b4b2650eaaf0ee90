"""From what was asked for to a command line and an environment, at each launch."""

import glob
import json
import os
import shutil
import subprocess
import uuid
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

import msgspec
import trio

from trio_swarm.agents import rules_in_force
from trio_swarm.agents.core.ledger import Ledger
from trio_swarm.agents.core.stored import Spec
from trio_swarm.agents.running import sandboxing
from trio_swarm.agents.running.pane.handle import hook_command, read_some
from trio_swarm.config import Profile, Settings
from trio_swarm.engines import catalog
from trio_swarm.engines.base import Engine, Invocation, Setup, unsupported
from trio_swarm.engines.tui_base import Tui
from trio_swarm.keeper.handle import Orders
from trio_swarm.protocol.errors import Code, SwarmError, suggestion
from trio_swarm.sandbox.planning import OwnFolder, Sandbox
from trio_swarm.sandbox.wrapper import no_links
from trio_swarm.system import files, git, markers
from trio_swarm.system.places import Places

_KEY_COMMAND_SECONDS = 30


@dataclass(frozen=True)
class Surroundings:
    """What differs for a launch in a worktree, or in a sandbox."""

    env: Mapping[str, str] = field(repr=False)
    original: str | None = None
    instructions: Sequence[str] = ()
    own_folder: OwnFolder | None = None
    """The worktree, if it is to be a sandbox's folder."""
    sandbox: Sandbox | None = None
    mcp_servers: Mapping[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class Plan:
    engine: Engine
    setup: Setup
    invocation: Invocation
    tui: type[Tui] | None
    sandbox: Sandbox | None


def capture(env: Mapping[str, str] | None) -> dict[str, str]:
    """The environment to store for an agent: the client's, or with none the daemon's."""
    for name, value in (env or {}).items():
        if not name or "=" in name or "\0" in name + value or not _is_encodable(name + value):
            raise SwarmError(Code.INVALID_PARAMS, f"env: {name!r} cannot be passed to a program.")
    basics = {name: os.environ[name] for name in ("PATH", "HOME") if name in os.environ}
    return markers.unmarked(os.environ if env is None else basics | dict(env))


def capture_for_worktree(env: Mapping[str, str] | None) -> dict[str, str]:
    """The same, without the variables that would point git at another repository."""
    return git.undirected(capture(env))


def default_engine(settings: Settings, env: Mapping[str, str], cwd: str) -> str:
    if settings.defaults.engine:
        return settings.defaults.engine
    for engine in catalog.CODING:
        if find_command(catalog.engine_named(engine.name, settings), env, cwd):
            return engine.name
    choices = "".join(f"\n  {engine.name}: {engine.install}" for engine in catalog.CODING)
    raise SwarmError(
        Code.ENGINE_NOT_FOUND,
        f"No coding engine is on your PATH. Install one:{choices}\n"
        "Or try the built-in engine that runs shell scripts: swarm run -e shell 'echo hello'",
    )


def find_command(engine: Engine, env: Mapping[str, str], cwd: str) -> list[str] | None:
    """Looked up on the agent's own PATH, which a daemon under a service manager does not have."""
    for command in filter(None, (engine.command, engine.fallback)):
        if found := which(command, env, cwd):
            return found
    return None


def as_launched(spec: Spec, ledger: Ledger) -> Spec:
    """The shell that an engine leaves gets nothing that was meant for the engine."""
    if not (spec.terminal and ledger.seat.is_demoted):
        return spec
    return msgspec.structs.replace(
        spec, engine="shell", args=(), model=None, provider=None, profile=None, allow=(), deny=()
    )


def plan(
    spec: Spec,
    conversation: str | None,
    surroundings: Surroundings,
    settings: Settings,
    folder: str,
    key: str | None,
    *,
    has_changed_account: bool = False,
) -> Plan:
    """Raises for anything that would stop the launch. Changes nothing."""
    check_folder(spec.cwd)
    engine, profile = catalog.engine_named(spec.engine, settings), profile_of(spec, settings)
    if spec.terminal and spec.sandbox:
        cure = "Run it headless, or start an agent with --no-sandbox."
        raise SwarmError(Code.SANDBOX_UNAVAILABLE, f"A terminal cannot be sandboxed. {cure}")
    if engine.dialogue is None and not spec.terminal:
        raise unsupported(engine.name, "headless mode")
    if spec.terminal and spec.threading == "multi":
        raise unsupported(engine.name, "threading `multi` in a terminal", "Run it headless.")
    if engine.dialogue is None and conversation:
        if not engine.resume:
            raise unsupported(engine.name, "`resume` command in the settings")
        engine = replace(engine, command=engine.resume)
    env = surroundings.env
    if profile.has_key or profile.config_dir:
        env = {name: value for name, value in env.items() if name not in engine.credentials}
    env = {**env, **profile.env, "PWD": spec.cwd}
    if (command := find_command(engine, env, spec.cwd)) is None:
        missing = f"{engine.command[0]} is not on the PATH that the agent was started with."
        raise SwarmError(Code.ENGINE_NOT_FOUND, f"{missing} To get it: {engine.install}")
    rules = rules_in_force.of_agent(spec, settings)
    setup = Setup(
        command=command,
        args=spec.args,
        cwd=spec.cwd,
        folder=os.path.join(folder, "engine"),
        env=env,
        original=surroundings.original,
        repository=spec.worktree.repository if spec.worktree else None,
        instructions=surroundings.instructions,
        permissions=rules_in_force.level_for_engine(spec, rules),
        is_sandboxed=spec.sandbox,
        allow=rules.allow,
        deny=rules.deny,
        mcp_servers=surroundings.mcp_servers,
        model=spec.model,
        provider=spec.provider,
        conversation=conversation,
        has_changed_account=has_changed_account,
        can_resume=bool(engine.dialogue or engine.resume),
        unused_id=str(uuid.uuid4()),
        hook=hook_command(folder),
        signals=os.path.join(folder, "pane", "signals"),
        config_dir=profile.config_dir and expand(profile.config_dir, env),
        base_url=profile.base_url,
        key=key,
        read=lambda path: None if sandboxing.leads_out(spec, path) else read_some(path),
        find=lambda inside, suffix: sorted(glob.glob(f"{glob.escape(inside)}/*{suffix}")),
    )
    tui = catalog.tui_of(engine) if spec.terminal else None
    invocation = (tui.invoke if tui else engine.invoke)(setup)
    return Plan(engine, setup, invocation, tui, surroundings.sandbox)


def check(spec: Spec, conversation: str | None, env: Mapping[str, str], settings: Settings) -> None:
    """Refuse now what a launch would refuse later. A key command waits for the launch."""
    profile = profile_of(spec, settings)
    if spec.worktree and not os.path.isdir(spec.cwd):  # It is made before the launch.
        spec = msgspec.structs.replace(spec, cwd=spec.worktree.repository)
    key = "unread" if profile.has_key else None
    launch = plan(spec, conversation, Surroundings(env), settings, "", key)
    if spec.sandbox and conversation and not launch.engine.needs(launch.setup).can_take_over:
        raise unsupported(spec.engine, "way to take a conversation into a sandbox")
    if profile.key_file:
        _read_key_file(spec, profile.key_file, env)


def write_orders(spec: Spec, launch: Plan, places: Places, folder: str) -> bytes:
    """Put the engine's files in place, and return what its keeper is told."""
    os.makedirs(launch.setup.folder, 0o700, exist_ok=True)
    with no_links.opened(launch.setup.folder) as root:  # A sandboxed engine can write there.
        for name, text in launch.invocation.files.items():
            # Not synced, since each launch writes them anew and none outlives the machine.
            no_links.write(root, name, text.encode())
    env = places.export(launch.invocation.env) | {markers.AGENT: spec.id, markers.OWNER: folder}
    if key := launch.setup.key:
        added = (name for name, value in env.items() if value != launch.setup.env.get(name))
        env[markers.SECRETS] = ",".join(
            name for name in added if env[name] in (key, json.dumps(key)[1:-1])
        )
    argv = launch.invocation.argv
    if spec.sandbox:
        assert launch.sandbox is not None
        argv, env = sandboxing.wrap(launch.sandbox, launch.engine, launch.setup, argv, env)
    return Orders(argv, spec.cwd, env, spec.umask, launch.setup.key or "").encode()


def check_folder(cwd: str) -> None:
    if not os.path.isabs(cwd) or "\0" in cwd:
        raise SwarmError(Code.INVALID_PARAMS, f"cwd must be an absolute path, not {cwd[:200]!r}.")
    try:
        os.close(os.open(os.path.join(cwd, "."), os.O_RDONLY))
    except OSError as error:
        unusable = f"The folder {cwd[:1000]} cannot be used: {files.cause(error, cwd)}"
        raise SwarmError(Code.CWD_NOT_FOUND, unusable) from None


def profile_of(spec: Spec, settings: Settings) -> Profile:
    if spec.profile is None:
        return Profile()
    if spec.profile not in settings.profiles:
        hint = suggestion(spec.profile, list(settings.profiles))
        missing = f"config.toml has no [profiles.{spec.profile}].{hint}"
        raise SwarmError(Code.PROFILE_NOT_FOUND, missing)
    return settings.profiles[spec.profile]


async def read_key(spec: Spec, env: Mapping[str, str], settings: Settings) -> str | None:
    profile = profile_of(spec, settings)
    if profile.key_file:
        return _read_key_file(spec, profile.key_file, env)
    if not profile.key_command:
        return None
    source = f"`{profile.key_command[0]}`"
    env = sandboxing.for_outside(spec, {**env, **profile.env}, settings)
    if (command := which(profile.key_command, env, "/")) is None:
        raise _no_key(spec, f"{source} is not on the agent's PATH")
    try:
        with trio.fail_after(_KEY_COMMAND_SECONDS):
            # What it prints when it fails is not passed on, in case the key is in it.
            ran = await trio.run_process(
                command, env=env, capture_stdout=True, stderr=subprocess.DEVNULL, check=False
            )
    except trio.TooSlowError:
        raise _no_key(spec, f"{source} took over {_KEY_COMMAND_SECONDS} s") from None
    except OSError as error:
        raise _no_key(spec, f"{source}: {error.strerror}") from None
    if ran.returncode:
        raise _no_key(spec, f"{source} exited with status {ran.returncode}")
    return _first_line(spec, ran.stdout, source)


def _read_key_file(spec: Spec, path: str, env: Mapping[str, str]) -> str:
    path = expand(path, env)
    try:
        # Not blocking, since a pipe with no writer would stop the whole daemon.
        with files.opened(path, os.O_RDONLY | os.O_NONBLOCK) as file:
            return _first_line(spec, os.read(file, 65536), path)
    except OSError as error:
        raise _no_key(spec, f"{path}: {error.strerror}") from None


def _first_line(spec: Spec, data: bytes, source: str) -> str:
    key = data.decode("utf-8-sig", "replace").strip().partition("\n")[0].strip()
    if not (key and key.isascii() and key.isprintable()):
        raise _no_key(spec, f"the first line from {source} is not a key")
    return key


def _no_key(spec: Spec, why: str) -> SwarmError:
    return SwarmError(Code.CREDENTIAL_REQUIRED, f"Profile {spec.profile} has no key: {why}.")


def which(command: Sequence[str], env: Mapping[str, str], cwd: str) -> list[str] | None:
    program = expand(command[0], env, cwd) if "/" in command[0] else command[0]
    entries = env.get("PATH", os.defpath).split(os.pathsep)
    path = os.pathsep.join(os.path.join(cwd, entry) for entry in entries)
    found = None if "\0" in program else shutil.which(program, path=path)
    return [found, *command[1:]] if found else None


def expand(path: str, env: Mapping[str, str], base: str | None = None) -> str:
    """`~` is the agent's home, and so is the start of a relative path unless `base` is given."""
    home = env.get("HOME", "/")
    return home + path[1:] if (path + "/").startswith("~/") else os.path.join(base or home, path)


def _is_encodable(text: str) -> bool:
    try:
        os.fsencode(text)
    except UnicodeEncodeError:
        return False
    return True
