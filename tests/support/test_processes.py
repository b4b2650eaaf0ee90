import subprocess

import psutil

from tests.support.processes import command_lines
from tests.support.waiting import is_alive, until


def test_a_process_that_exits_after_it_was_listed_is_left_out():
    children = [subprocess.Popen(["cat"], stdin=subprocess.PIPE) for _ in range(3)]
    listed = [psutil.Process(child.pid) for child in children]
    with children[0], children[1] as zombie, children[2] as reaped:
        reaped.communicate()
        zombie.kill()
        until(lambda: not is_alive(zombie.pid))
        assert until(lambda: command_lines(listed)) == {listed[0]: ["cat"]}
