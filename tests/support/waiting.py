import time

import psutil


def until(condition, seconds=40):
    """The first true value of `condition`."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, f"still false after {seconds} s: {condition}"
        time.sleep(0.02)
    return value


def is_alive(pid):
    try:
        process = psutil.Process(pid)  # Its files stay open until its last thread has gone.
        return process.status() != psutil.STATUS_ZOMBIE or process.num_threads() > 1
    except psutil.NoSuchProcess:
        return False


def pid_in(path):
    """The pid that a script writes to `path`."""
    return int(until(lambda: path.exists() and path.read_text().strip()))
