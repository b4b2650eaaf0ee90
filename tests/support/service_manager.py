"""A stand-in for `systemctl` and `launchctl`.

It runs what the unit's file says, and never restarts it. In `$TEST_MACHINE/manager` it records
the `pid` and exit `statuses`. A file `refuse-VERB` there fails that verb, and `broken` the daemon.
"""

import os
import plistlib
import shlex
import signal
import subprocess
import sys
import time
from pathlib import Path

RECORDS = Path(os.environ["TEST_MACHINE"]) / "manager"
PID, ENABLED = RECORDS / "pid", RECORDS / "enabled"


def read_unit(path):
    if path.suffix == ".plist":
        agent = plistlib.loads(path.read_bytes())
        return agent["ProgramArguments"], agent["EnvironmentVariables"]
    lines = [line.partition("=") for line in path.read_text().replace("%%", "%").splitlines()]
    (command,) = (value.replace("$$", "$") for key, _, value in lines if key == "ExecStart")
    pairs = (shlex.split(value)[0] for key, _, value in lines if key == "Environment")
    return shlex.split(command), dict(pair.split("=", 1) for pair in pairs)


def start(path):
    command, env = read_unit(path)
    if (RECORDS / "broken").exists():
        command = ["false"]
    env = {name: os.environ[name] for name in ("HOME", "TEST_MACHINE")} | env
    started, tell = os.pipe()
    if os.fork():
        os.read(started, 1)
        return
    os.setsid()
    for descriptor in (0, 1, 2):
        os.dup2(os.open(os.devnull, os.O_RDWR), descriptor)
    daemon = subprocess.Popen(command, env=env)
    PID.write_text(str(daemon.pid))
    os.write(tell, b"!")
    status = daemon.wait()
    with (RECORDS / "statuses").open("a") as statuses:
        print(status, file=statuses)
    PID.unlink()
    os._exit(0)


def pid():
    try:
        return int(PID.read_text())
    except FileNotFoundError:
        return 0


def stop():
    try:
        if running := pid():
            os.kill(running, signal.SIGTERM)
    except ProcessLookupError:
        pass
    while pid():
        time.sleep(0.02)


def main(words):
    if (RECORDS / f"refuse-{words[0]}").exists():
        sys.exit("Failed to connect to bus")
    match words:
        case ["enable", path]:
            ENABLED.write_text(path)
        case ["disable", _]:
            ENABLED.unlink()
        case ["restart", _]:
            stop()
            start(Path(ENABLED.read_text()))
        case ["bootstrap", _, path]:
            start(Path(path))
        case ["stop" | "bootout", _]:
            stop()
        case ["show", "--property=MainPID", *_]:
            print(pid())
        case ["print", target] if target.count("/") == 2:
            print(f"\tpid = {running}") if (running := pid()) else sys.exit(113)


if __name__ == "__main__":
    main([word for word in sys.argv[1:] if word != "--user"])
