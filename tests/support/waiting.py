import time

import psutil


def until(condition, seconds=40):
    """The first true value of `condition`."""
    began = time.monotonic()
    while not (value := condition()):
        waited = time.monotonic() - began
        assert waited < seconds, f"still false after {seconds} s: {condition}"
        time.sleep(min(0.02 + waited / 20, 0.1))  # Asking takes CPU from what is waited for.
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
