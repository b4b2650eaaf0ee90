"""`doctor`."""

import os
from collections.abc import Iterator
from typing import NamedTuple

from trio_swarm import __version__
from trio_swarm.client.blocking import BlockingClient, Json
from trio_swarm.frontends.cli import output
from trio_swarm.frontends.cli.parsing import Args, Verbs
from trio_swarm.frontends.shared import wording
from trio_swarm.protocol.errors import Code, SwarmError
from trio_swarm.system import tmux_version
from trio_swarm.system.builds import Build

_MARKS = {"ok": ("✓", output.GREEN), "absent": ("-", output.DIM), "broken": ("✗", output.RED)}
_CURES: dict[str, str] = {
    Code.INVALID_SETTINGS: "Correct the file. No restart is needed.",
    Code.DAMAGED_RECORD: "Restore that file and restart the daemon, or `swarm rm --force` it.",
    Code.ENGINE_DID_NOT_START: "Get it to run in this shell, or install it again: {install}",
    Code.START_TIMEOUT: "Run it by hand, or raise start_timeout under [lifecycle] in the settings.",
}


class Finding(NamedTuple):
    name: str
    status: str
    detail: str
    cure: str | None = None


def add_verbs(verbs: Verbs) -> None:
    verbs.add("doctor", doctor, "check the daemon, the engines and the stored agents", "doctor")


def doctor(args: Args) -> int:
    findings = []
    for finding in _everything():
        findings.append(finding)
        if not args.json:
            mark, style = _MARKS[finding.status]
            text = "\n".join(filter(None, [finding.detail, finding.cure]))
            output.say(
                f"{mark} {finding.name:<9} " + wording.indented(text, " " * 12).lstrip(), style
            )
    if args.json:
        output.print_json({"checks": [finding._asdict() for finding in findings]})
    return output.FAILED if any(finding.status == "broken" for finding in findings) else output.DONE


def _everything() -> Iterator[Finding]:
    yield from map(_program, ("git --version", "tmux -V"))
    try:
        with BlockingClient() as client:
            yield from _daemon(client.call_until_answered("daemon.info"))
            yield from _system(client)
            output.hint("Starting each engine. No prompt is sent…")
            checked = client.call_until_answered("engine.check", env=dict(os.environ))
    except SwarmError as error:
        yield Finding(
            "daemon", "broken", error.message, "Mend that, then run `swarm doctor` again."
        )
        return
    yield from (engines := [_engine(check) for check in checked["engines"]])
    if not any(it.status == "ok" and it.name != "shell" for it in engines):
        cure = "Install one of those above, and log in to it."
        yield Finding(
            "engines", "absent", "no coding engine is ready, so only `-e shell` works", cure
        )


def _daemon(info: Json) -> Iterator[Finding]:
    running = f"{info['version']}, pid {info['pid']}"
    if info["version"] == __version__:
        yield Finding("daemon", "ok", running)
    else:
        stale = f"{running}, but this command is {__version__}"
        cure = "`swarm daemon restart` disturbs no agent."
        if Build(info["version"]).supersedes(Build(__version__)):
            cure = "Upgrade this installation, or use the one that started the daemon."
        yield Finding("daemon", "broken", stale, cure)
    if any(
        os.stat(path).st_mode & 0o077 for path in (info["socket"], os.path.dirname(info["socket"]))
    ):
        exposed = f"{info['socket']} is not private"
        yield Finding("socket", "broken", exposed, "`swarm daemon restart` makes it so.")
    else:
        yield Finding("socket", "ok", f"{info['socket']} answers, and only to you")
    for problem in info["problems"]:
        name = "record" if problem["agent"] else "settings"
        yield Finding(name, "broken", wording.problem(problem), _CURES.get(problem["code"]))
    if not info["problems"]:
        yield Finding("records", "ok", "the settings and every stored agent are readable")


def _system(client: BlockingClient) -> Iterator[Finding]:
    cwd = os.environ.get("PWD")  # `getcwd` fails in a folder that is deleted or protected.
    try:
        report = client.call_until_answered("daemon.check", cwd=cwd, path=os.environ.get("PATH"))
    except SwarmError as error:
        if error.code not in (Code.METHOD_NOT_FOUND, Code.INVALID_PARAMS):
            raise
        return  # An older daemon, which has been reported.
    if report["keychain"]:  # Not broken, since engines with a key or a login in a file work.
        yield Finding("keychain", "absent", report["keychain"])
    for refusal in report["folders"]:
        yield Finding("folder", "broken", refusal)
    if why := report["keep_awake"]:
        yield Finding("sleep", "absent", "idle sleep is not held off while agents work", why)
    if why := report["sandbox"]:
        yield Finding("sandbox", "absent", "`--sandbox` is refused here", why)
    else:
        yield Finding("sandbox", "ok", "bubblewrap can make one")


def _engine(check: Json) -> Finding:
    name, problem = check["name"], check["problem"]
    found = wording.joined(check["version"], check["path"])
    untested = None
    if tested := check.get("newer_than_tested"):  # An older daemon says neither.
        found = wording.joined(found, f"newer than the tested {tested}")
        untested = f"If it misbehaves, go back with: {check['install']}@{tested}"
    if problem is None and check.get("logged_in") is False:
        return Finding(name, "absent", wording.joined("not logged in", found), check["log_in"])
    if problem is None:
        login = "logged in" if check.get("logged_in") else None
        return Finding(name, "ok", wording.joined("starts", found, login), untested)
    if problem["code"] == Code.ENGINE_NOT_FOUND:
        return Finding(name, "absent", "not installed", f"To get it: {check['install']}")
    cure = _CURES.get(problem["code"], "").format(install=check["install"])
    return Finding(name, "broken", f"{found}\n{problem['detail']}".strip(), cure or untested)


def _program(command: str) -> Finding:
    import subprocess  # The other verbs need not pay for it.

    name = command.split()[0]
    cure = f"Install {name} with your system's package manager."
    try:
        ran = subprocess.run(command.split(), capture_output=True, text=True, timeout=10)
    except FileNotFoundError:
        return Finding(name, "absent", "not installed, which headless agents do not mind", cure)
    except (OSError, subprocess.TimeoutExpired) as error:
        return Finding(name, "broken", str(error), cure)
    if ran.returncode:
        return Finding(name, "broken", ran.stderr.strip(), cure)
    if name == "tmux" and (complaint := tmux_version.too_old(ran.stdout.strip())):
        return Finding(name, "broken", complaint, "Upgrade it. Headless agents do not need it.")
    return Finding(name, "ok", ran.stdout.strip())
