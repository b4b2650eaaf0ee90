"""Looking at processes, any of which may exit between being listed and being asked."""

import contextlib

import psutil


def ask_each(processes, question):
    """Each process's answer to `question(process)`, leaving out those that have exited."""
    answers = {}
    for process in processes:
        with contextlib.suppress(psutil.NoSuchProcess):
            answers[process] = question(process)
    return answers


def command_lines(processes):
    """Each process's arguments. One that is exiting has none left, and is left out."""
    found = ask_each(processes, psutil.Process.cmdline)
    return {process: argv for process, argv in found.items() if argv}


def all_arguments(processes):
    """What `ps` would show of them, as one text."""
    return " ".join(word for argv in command_lines(processes).values() for word in argv)
