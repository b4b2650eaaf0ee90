"""The programs that the daemon starts, in a form that needs nothing from its installation.

An upgrade removes the package's files, and often its whole virtual environment, under a daemon that
goes on launching agents. So the programs are read once, at start, and run by the Python that the
environment was made from.
"""

import sys
from pathlib import Path

PYTHON: str = getattr(sys, "_base_executable", sys.executable)
PANE = Path(__file__).with_name("pane_program.py").read_bytes()
SHELL_RUNNER = Path(__file__).with_name("shell_runner.py").read_text(encoding="utf-8")
