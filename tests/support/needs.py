import importlib.util
import os

import pytest

from tests.support.namespaces import system_program


def lacks(what):
    """A named skip for a user. CI installs everything, so there it is a failure."""
    (pytest.fail if os.environ.get("CI") else pytest.skip)(f"needs {what}")


def need(program):
    if system_program(program) is None:
        lacks(program)


def need_pool_extra():
    if importlib.util.find_spec("temporalio") is None:
        lacks("the extra `pool`")
