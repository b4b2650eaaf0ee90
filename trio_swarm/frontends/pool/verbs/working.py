"""`pool work`."""

import logging
import sys
from dataclasses import asdict

from trio_swarm.frontends.cli import host_choice, output
from trio_swarm.frontends.cli.parsing import Args
from trio_swarm.frontends.pool import worker
from trio_swarm.frontends.pool.clone import Clone
from trio_swarm.frontends.pool.offers import Offer
from trio_swarm.frontends.shared import wording


async def work(args: Args) -> None:
    def announce(offer: Offer, clones: list[Clone]) -> None:
        if args.json:
            output.print_json(asdict(offer) | {"clones": [clone.folder for clone in clones]})
        else:
            slots, engines = wording.counted(args.slots, "slot"), ", ".join(offer.engines)
            limits = f"permissions up to {offer.permissions}" + offer.sandbox * ", in a sandbox"
            output.say(f"{offer.name} is working: {slots}, {limits}, on {engines}.")
            for clone in clones:
                output.say(f"{clone.repository} is cloned in {wording.folder(clone.folder)}")
        sys.stdout.flush()

    host_choice.upgrade_daemon()
    logging.basicConfig(format="%(asctime)s %(message)s")
    logging.getLogger("trio_swarm").setLevel(logging.INFO)
    permissions = args.permissions or ("all" if args.sandbox else "ask")
    flags = worker.WorkerFlags(args.name, args.slots, permissions, args.sandbox, args.repository)
    await worker.work(flags, announce)
