"""Leaves out some runs on real engines, so that the whole suite fits in half an hour.

OpenCode and Gemini CLI take the longest to start, and we speak ACP to both. A test that is marked
`either_acp_engine` therefore runs on one of the two, chosen by the test's name. Tests of what must
be asked, of keys and of how a reply ends are not marked. `EVERY_ENGINE=1` leaves nothing out.
"""

import os
import zlib

EVERY_ENGINE = bool(os.environ.get("EVERY_ENGINE"))
_ACP_ENGINES = ("opencode", "gemini")


def is_left_out(item):
    if EVERY_ENGINE or not item.get_closest_marker("either_acp_engine"):
        return False
    # The folder counts too, so that a test which is repeated in a sandbox may get the other engine.
    turn = zlib.crc32(f"{item.path.parent.name} {item.originalname}".encode()) % 2
    return _ACP_ENGINES[turn] in item.callspec.params.values()
