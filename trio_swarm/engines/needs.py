"""What an engine needs from outside its sandbox: its settings, its login and its model's address.

An engine's folder is never shared whole. It holds hooks, settings and downloaded programs that the
person's own sessions run, and the conversations of every other project. So the sandbox gets a
private folder in its place, and an `EngineFolder` says what is mounted in that.
"""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from urllib.parse import urlsplit

_ADDRESS_SETTING = re.compile(
    r"""(?i)(?:base_?url|endpoint)\w*\\?["']?\s*[:=]\s*\\?["']?(https?://[^\s"'\\]+)"""
)


@dataclass(frozen=True, kw_only=True)
class EngineFolder:
    folder: str
    settings: Sequence[str] = ()
    """Patterns for the files and folders in it that are shown, read-only."""
    conversations: Sequence[str] = ()
    """The folders in it that are really written, so that they can be resumed outside."""
    logins: Sequence[str] = ()
    """The JSON files in it of which the sandbox gets a copy that is kept in step."""


@dataclass(frozen=True, kw_only=True)
class Needs:
    stores: Sequence[EngineFolder] = ()
    files: Sequence[str | None] = ()
    """Other paths that are shown, read-only, if they exist."""
    expected: Mapping[str, str] = field(default_factory=dict)
    """Files that it would make outside, with their text. Each is made if its folder is there."""
    hosts: Sequence[str] = ()
    """As in `sandbox.hosts`."""
    own_traffic: Sequence[str] = ()
    """Hosts that it asks for by itself and does without. A refusal matters only to a tool."""
    can_take_over: bool = True
    """Whether it can resume a conversation that was begun outside."""


def hosts_of(addresses: Iterable[object]) -> list[str]:
    """Return the host and port of each web address. Anything else is passed over."""
    found = []
    for address in addresses:
        try:
            parts = urlsplit(address if isinstance(address, str) else "")
            port = parts.port or {"http": 80, "https": 443}.get(parts.scheme)
        except ValueError:
            continue
        if port and re.fullmatch(r"[\w.:-]+", host := parts.hostname or ""):
            found.append(f"[{host}]:{port}" if ":" in host else f"{host}:{port}")
    return found


def hosts_in_settings(*texts: str | None) -> list[str]:
    """Find the hosts of the base URLs in settings, whether those are JSON, TOML or flags."""
    return hosts_of(url for text in texts for url in _ADDRESS_SETTING.findall(text or ""))
