"""`mcp`."""

from trio_swarm.frontends.cli import output
from trio_swarm.frontends.cli.parsing import PERMISSIONS, Args, Verbs


def add_verbs(verbs: Verbs) -> None:
    parser = verbs.add("mcp", mcp, "give an agent tools to run others, over MCP on stdio", "mcp")
    parser.add_argument(
        "--permissions",
        choices=PERMISSIONS,
        default="ask",
        help="the most that a caller from outside the daemon may give (default: ask)",
    )


def mcp(args: Args) -> int:
    import trio

    try:
        from trio_swarm.frontends.mcp.server import serve
    except ImportError as error:
        cure = "Install trio-swarm again, as '.[mcp]' in the clone, with uv, pipx or pip as before."
        output.complain(f"This needs the mcp package, 2.4 or newer ({error}). {cure}")
        return output.FAILED
    status = output.DONE
    try:
        trio.run(serve, args.permissions)
    except* KeyboardInterrupt:  # Before Python 3.11.4, one raised here would be put in a group.
        status = output.DETACHED
    return status
