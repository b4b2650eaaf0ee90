"""A search for a class's name must lead to one class."""

import re
from collections import defaultdict

from tests.support.machine import CHECKOUT

PACKAGE = CHECKOUT / "trio_swarm"
# Each of these is one thing, seen from several places.
RELATED = {
    # The daemon's object, and the record that describes it to clients.
    "Agent": ["agents/agent.py", "protocol/records.py"],
    # The method, and what it hands to the engine.
    "Answer": ["engines/base.py", "protocol/methods/agent.py"],
    # The version number at the top of a stored file.
    "_Format": ["agents/storage/store.py", "jobs/store.py", "relay/store.py"],
}


def test_no_two_unrelated_classes_share_a_name():
    files = defaultdict(list)
    for path in sorted(PACKAGE.rglob("*.py")):
        for name in re.findall(r"^class (\w+)", path.read_text(), re.MULTILINE):
            files[name].append(path.relative_to(PACKAGE).as_posix())
    assert {name: found for name, found in files.items() if len(found) > 1} == RELATED
