"""Look up what a model's tokens cost, for engines that report only tokens.

The price list is large, so `price_program.py` reads it in a process of its own, and the daemon
keeps only the prices that it has asked for.
"""

import logging
import subprocess
import sys
import threading
from datetime import date
from pathlib import Path

import msgspec
import trio

from trio_swarm.protocol.prices import Price, Tier
from trio_swarm.system import clock

logger = logging.getLogger(__name__)

# Read at start, since an upgrade may take the file away.
_PROGRAM = Path(__file__).with_name("price_program.py").read_text(encoding="utf-8")
_PATIENCE_SECONDS = 30
_MODELS_KEPT = 200

_known: dict[str, tuple[date, Price]] = {}
_one_at_a_time = threading.Lock()


async def look_up(model: str) -> Price:
    """Find a model's price, which is empty if unknown. Each is asked for once a day."""
    today = clock.now().date()
    day, price = _known.get(model, (None, ()))
    return price if day == today else await trio.to_thread.run_sync(_ask, model, today)


def _ask(model: str, today: date) -> Price:
    with _one_at_a_time:
        day, price = _known.get(model, (None, ()))
        if day == today:
            return price
        try:
            ran = subprocess.run(
                [sys.executable, "-P", "-c", _PROGRAM],
                input=model.encode(errors="replace"),
                capture_output=True,
                timeout=_PATIENCE_SECONDS,
            )
            if ran.returncode:
                raise ValueError(ran.stderr.decode(errors="replace").strip().rpartition("\n")[2])
            price = msgspec.json.decode(ran.stdout, type=tuple[Tier, ...])
        except (OSError, ValueError, subprocess.TimeoutExpired) as error:
            why = "It took too long." if isinstance(error, subprocess.TimeoutExpired) else error
            logger.warning("the price of %r could not be looked up: %s", model, why)
            return price
        if len(_known) >= _MODELS_KEPT:
            _known.clear()
        _known[model] = today, price
        return price
