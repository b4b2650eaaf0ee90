"""What a worker offers, and whether a task fits that. Pure."""

from dataclasses import dataclass
from typing import Any

from trio_swarm.frontends.pool.records import ANY_ENGINE, Requirements, digest

_LEVELS = ("ask", "edits", "all")
_CONFINING = ("never", "if-asked", "always")
_MARK = "swarm-worker"


@dataclass(frozen=True)
class Offer:
    name: str
    permissions: str
    sandbox: bool
    engines: tuple[str, ...]
    repositories: tuple[str, ...]
    """Their digests."""
    has_sandbox: bool = True

    def identity(self) -> str:
        """Temporal lists who polls a queue by this, so a submitter can see what is on offer."""
        words = (_MARK, self.name, self.permissions, _CONFINING[self.sandbox + self.has_sandbox])
        return " ".join([*words, ",".join(self.engines), ",".join(self.repositories)])

    @classmethod
    def from_identity(cls, identity: str) -> "Offer | None":
        match identity.split():
            case [mark, name, level, sandbox, engines, digests] if (
                mark == _MARK and level in _LEVELS
            ):
                listed = tuple(engines.split(",")), tuple(digests.split(","))
                return cls(name, level, sandbox == "always", *listed, sandbox != "never")
        return None

    def why_unfit(self, needs: Requirements) -> str | None:
        """Words that follow the worker's name."""
        if digest(needs.repository) not in self.repositories:
            return "was not given that repository"
        if needs.engine == ANY_ENGINE and set(self.engines) <= {"shell"}:
            return "has no coding engine"
        for engine in {needs.engine, needs.review} - {ANY_ENGINE, None, *self.engines}:
            return f"does not have {engine}"
        if _LEVELS.index(needs.permissions) > _LEVELS.index(self.permissions):
            also = ", as for any script or allow rule" if needs.permissions == "all" else ""
            return f"needs --permissions {needs.permissions} for it{also}"
        if self.sandbox and needs.sandbox is False:
            return "runs every task in a sandbox"
        if needs.sandbox and not self.has_sandbox:
            return "cannot make a sandbox"
        return None


def level_needed(spawn: dict[str, Any]) -> str:
    """A script, an allow rule and an engine's own flags can each do whatever `all` can."""
    engines = (spawn.get("engine"), *spawn.get("fallback", ()))
    if "shell" in engines or spawn.get("allow") or spawn.get("args"):
        return "all"
    return str(spawn.get("permissions") or "ask")


def granted(spawn: dict[str, Any], offer: Offer) -> dict[str, Any]:
    """These are always given, since the daemon's own defaults may be wider than the worker's."""
    sandbox = offer.sandbox or bool(spawn.get("sandbox"))
    usual = offer.permissions if sandbox else "ask"
    engine = spawn.get("engine") or next(it for it in offer.engines if it != "shell")
    return {"engine": engine, "permissions": spawn.get("permissions") or usual, "sandbox": sandbox}


def why_none_fits(needs: Requirements, offers: list[Offer]) -> str | None:
    reasons = [(offer.name, offer.why_unfit(needs)) for offer in offers]
    if any(why is None for _, why in reasons):
        return None
    told = "; ".join(f"{name} {why}" for name, why in reasons[:3]) or "none is running"
    level = "" if needs.permissions == "ask" else f" --permissions {needs.permissions}"
    return f"No worker fits ({told}). It waits for one: swarm pool work{level} --repository URL"
