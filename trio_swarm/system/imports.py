"""Import a module at its first use, which may fall in the middle of an upgrade.

The daemon loads large libraries only when it needs them, to stay small. An installer may have
removed or half written their files just then, so a failed import is undone and tried again.
"""

import importlib
import logging
import sys
import threading
from types import ModuleType

import trio

from trio_swarm.protocol.errors import Code, SwarmError
from trio_swarm.system import clock

logger = logging.getLogger(__name__)

_one_at_a_time = threading.Lock()
_loaded: dict[str, ModuleType] = {}


async def load(name: str, patience: float = 60) -> ModuleType:
    """Import a module, waiting `patience` seconds while an installer has its files away.

    It runs in a thread, since importing a large library would hold up every client.
    """
    deadline, failures = trio.current_time() + patience, 0
    while name not in _loaded:
        try:
            _loaded[name] = await trio.to_thread.run_sync(_import, name)
        except (ImportError, OSError, SyntaxError, AttributeError) as error:  # Half-written files.
            if trio.current_time() >= deadline:
                cure = "Install trio-swarm again, then run `swarm daemon restart`."
                missing = f"The daemon cannot load {name}: {error}. {cure}"
                raise SwarmError(Code.SYSTEM_ERROR, missing) from None
            if (failures := failures + 1) == 1:
                logger.warning("waiting for %s to be installed: %s", name, error)
            await trio.sleep(clock.backoff(failures, 0.25, 2))
    return _loaded[name]


def _import(name: str) -> ModuleType:
    with _one_at_a_time:
        before = set(sys.modules)
        try:
            module = importlib.import_module(name)
            if not _is_whole(name):
                raise ImportError("its files are missing")
        except Exception:
            # Python would keep these, and give them to the next attempt.
            for new in [new for new in sys.modules.keys() - before if not _is_whole(new)]:
                del sys.modules[new]
            importlib.invalidate_caches()
            raise
    return module


def _is_whole(name: str) -> bool:
    """Whether a module and each package above it were loaded, and had their `__init__.py`."""
    module, parent = sys.modules.get(name), name.rpartition(".")[0]
    if module is None or (hasattr(module, "__path__") and not getattr(module, "__file__", None)):
        return False
    return not parent or _is_whole(parent)
