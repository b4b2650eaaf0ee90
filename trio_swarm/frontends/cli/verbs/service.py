"""`service`: have systemd or launchd run the daemon, or a pool's worker."""

import contextlib
import os
import time
from collections.abc import Callable

from trio_swarm.client import autostart, handover
from trio_swarm.client.blocking import BlockingClient
from trio_swarm.frontends.cli import output, service_units, worker_flags
from trio_swarm.frontends.cli.parsing import Args, Verbs
from trio_swarm.frontends.cli.service_units import Unit
from trio_swarm.frontends.cli.verbs import pool
from trio_swarm.protocol.errors import Code, SwarmError
from trio_swarm.system import files, markers
from trio_swarm.system.places import HOME, Places

_SUPERVISED = "--supervised"
# launchd may answer before the process exists.
_SPAWN_SECONDS = 2
_LINGER_HINT = (
    "Lingering is off, so the daemon starts only when you log in, and it and your agents end when"
    " you log out. To start it at boot and keep them going, run: loginctl enable-linger"
)


def add_verbs(verbs: Verbs) -> None:
    summary = "have systemd or launchd run the daemon"
    service = Verbs(verbs.add("service", None, summary, "service install"))
    summary = "start it now, at login and after a crash"
    installing = service.add("install", install, summary, "service install")
    summary = "undo that, leaving agents running"
    for parser in (installing, service.add("uninstall", uninstall, summary, "service uninstall")):
        parser.add_argument("--worker", action="store_true", help="a pool's worker, not the daemon")
    worker_flags.add(installing, are_required=False)


def install(args: Args) -> None:
    if args.worker != bool(args.repository):
        args.parser.error("--worker and --repository go together")
    if args.worker:
        return _install_worker(args)
    places = Places.find()
    unit = _reachable_unit(places)
    before, wanted = _read_ours(unit), service_units.sealed(unit, unit.text(*_launch(places)))
    with BlockingClient() as client:
        handover.check_settings(client, "Not installed.")
    with contextlib.ExitStack() as undo:
        undo.callback(_quietly, _ensure_daemon)
        undo.callback(_quietly, unit.reload)
        os.makedirs(os.path.dirname(unit.path), exist_ok=True)
        files.replace(unit.path, wanted)
        if before is None:
            undo.callback(files.remove, unit.path)
        else:
            undo.callback(files.replace, unit.path, before)
        unit.enable()
        if before is None:
            undo.callback(_quietly, unit.disable)
        unit.reload()
        pid = unit.pid()
        if wanted != before or pid is None or pid != handover.daemon_pid():
            with handover.vacancy(places):
                pid = _start(unit)
        undo.pop_all()
    lingers = unit.lingers()
    if args.json:
        output.print_json(_described(unit) | {"pid": pid, "lingering": lingers})
    else:
        output.say(f"Installed {unit.path}.\n{unit.manager} is running the daemon, pid {pid}.")
    if lingers is False:
        output.hint(_LINGER_HINT, output.YELLOW)
    return None


def _install_worker(args: Args) -> None:
    try:
        from trio_swarm.frontends.pool import connection
    except ImportError as error:
        raise SwarmError(Code.SYSTEM_ERROR, pool.lacking_extra(error)) from None
    import asyncio

    asyncio.run(connection.connect())  # Or it would fail unseen, every few seconds.
    places = Places.find()
    unit, (daemon, env) = _reachable_unit(places, of_worker=True), _launch(places)
    del env[markers.SERVICE]
    command = [daemon[0], "-P", "-m", "trio_swarm", "pool", "work", *worker_flags.as_words(args)]
    _read_ours(unit)
    os.makedirs(os.path.dirname(unit.path), exist_ok=True)
    files.replace(unit.path, service_units.sealed(unit, unit.text(command, env)))
    unit.enable()
    unit.reload()
    unit.start()
    lingers = unit.lingers()
    if args.json:
        output.print_json(_described(unit) | {"lingering": lingers})
    else:
        output.say(f"Installed {unit.path}.\n`{unit.diagnosis}` shows how the worker fares.")
    if lingers is False:
        output.hint(_LINGER_HINT, output.YELLOW)


def uninstall(args: Args) -> None:
    places = Places.find()
    unit = _reachable_unit(places, of_worker=args.worker)
    was_installed = _read_ours(unit) is not None
    if was_installed:
        is_managed = not args.worker and unit.pid() is not None
        if is_managed:
            with BlockingClient() as client:
                handover.check_settings(client, "Not uninstalled.")
        with handover.vacancy(places) if is_managed else contextlib.nullcontext():
            unit.stop()
        try:
            unit.disable()
            files.remove(unit.path)
            unit.reload()
        finally:
            if is_managed:
                _ensure_daemon()
    if args.json:
        output.print_json(_described(unit) | {"removed": was_installed})
    else:
        output.say(f"Removed {unit.path}." if was_installed else "The service is not installed.")


def is_installed() -> bool:
    return any(os.path.exists(unit.path) for unit in service_units.candidates(Places.find()))


def start_if_installed(*, replace: bool) -> bool:
    """Have the manager start the daemon. False leaves that to the caller."""
    places = Places.find()
    if not _supervising_units(places):
        return False
    with handover.vacancy(places) if replace else handover.clients_held_back(places):
        return files.is_locked(places.daemon_lock) or start_by_manager(places)


def start_by_manager(places: Places) -> bool:
    """Returns whether a manager started the daemon. Clients must be held back."""
    for unit in _supervising_units(places):
        try:
            unit.probe()
            _start(unit)
            return True
        except SwarmError as error:
            output.hint(f"Starting the daemon without {unit.manager}. {error}", output.YELLOW)
    return False


def _supervising_units(places: Places) -> list[Unit]:
    found = []
    for unit in service_units.candidates(places):
        with contextlib.suppress(OSError):
            if _SUPERVISED.encode() in files.read(unit.path):
                found.append(unit)
    return found


def _start(unit: Unit) -> int:
    try:
        unit.start()
        return _wait_until_serving(unit)
    except SwarmError:
        unit.stop()  # Or it would go on trying.
        raise


def _wait_until_serving(unit: Unit) -> int:
    began = time.monotonic()
    while (pid := handover.daemon_pid()) is None:
        waited = time.monotonic() - began
        if waited > handover.PATIENCE_SECONDS or (waited > _SPAWN_SECONDS and not unit.pid()):
            silent = f"The daemon did not start under {unit.manager}."
            raise SwarmError(Code.DAEMON_DID_NOT_START, f"{silent} See `{unit.diagnosis}`.")
        time.sleep(handover.RETRY_SECONDS)
    return pid


def _reachable_unit(places: Places, *, of_worker: bool = False) -> Unit:
    import shutil  # The other verbs need not pay for it.

    why = "Neither systemctl nor launchctl is on the PATH."
    for unit in service_units.candidates(places, of_worker=of_worker):
        if shutil.which(unit.program):
            try:
                unit.probe()
                return unit
            except SwarmError as error:
                why = error.message
    raise SwarmError(
        Code.SYSTEM_ERROR,
        f"No service manager answers for this user, so nothing was changed. {why}\n"
        "Try from a full login. Without a manager, have cron run `swarm daemon start` at @reboot.",
    )


def _launch(places: Places) -> tuple[list[str], dict[str, str]]:
    """Of this shell's variables only PATH: the rest may be secret, and agents bring their own."""
    command, env = autostart.daemon_command(places, _SUPERVISED)
    for path in (command[0], places.state, places.config):
        if not _is_text(path):
            raise SwarmError(Code.INVALID_PARAMS, f"A unit cannot hold the path {path!a}.")
    folders = [path for path in os.get_exec_path(env) if os.path.isabs(path) and _is_text(path)]
    search = os.pathsep.join(dict.fromkeys(folders)) or os.defpath
    # An empty home hides one in the manager's environment, which would outrank the two folders.
    return command, {HOME: ""} | places.export({"PATH": search, markers.SERVICE: "daemon"})


def _is_text(path: str) -> bool:
    return not any(letter < " " or "\ud800" <= letter <= "\udfff" for letter in path)


def _read_ours(unit: Unit) -> bytes | None:
    if not os.path.lexists(unit.path):
        return None
    is_file = os.path.isfile(unit.path) and not os.path.islink(unit.path)
    if is_file and service_units.is_sealed(unit, content := files.read(unit.path)):
        return content
    foreign = f"{unit.path} was not written by `swarm service install`, or was edited since."
    raise SwarmError(Code.SYSTEM_ERROR, f"{foreign} Nothing was changed. Move it away first.")


def _described(unit: Unit) -> dict[str, object]:
    return {"manager": unit.manager, "name": unit.name, "path": unit.path}


def _ensure_daemon() -> None:
    """Queued turns need one."""
    BlockingClient().close()


def _quietly(step: Callable[[], None]) -> None:
    """While undoing, the first error is the one to report."""
    with contextlib.suppress(SwarmError):
        step()
