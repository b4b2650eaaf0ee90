"""Import Trio, and put off its import of `ssl` until that is used.

Only a daemon that has a destination on the network speaks TLS, and the others are 1 MB smaller.
"""

import importlib
import sys
from types import ModuleType


class _DeferredSsl(ModuleType):
    def __getattr__(self, name: str) -> object:
        if sys.modules.get("ssl") is self:
            del sys.modules["ssl"]
        return getattr(importlib.import_module("ssl"), name)


_deferred = sys.modules.setdefault("ssl", _DeferredSsl("ssl"))
importlib.import_module("trio")
if isinstance(_deferred, _DeferredSsl) and sys.modules.get("ssl") is _deferred:
    del sys.modules["ssl"]
