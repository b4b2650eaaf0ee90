"""`acp`."""

from trio_swarm.client.route import Login
from trio_swarm.frontends.cli import output
from trio_swarm.frontends.cli.parsing import PERMISSIONS, Args, Verbs


def add_verbs(verbs: Verbs) -> None:
    parser = verbs.add(
        "acp", acp, "serve an editor over the Agent Client Protocol, on stdio", "acp -e codex"
    )
    parser.add_argument("-e", "--engine", help="default: the first coding engine installed")
    parser.add_argument("-m", "--model", help="default: the engine's")
    parser.add_argument("--provider", help="who serves the model, in the engine's words")
    parser.add_argument("--profile", help="an account or gateway from the settings")
    parser.add_argument("--scope", help="a label for new agents, which also narrows the list")
    parser.add_argument("--permissions", choices=PERMISSIONS, help="what needs no approval")


def acp(args: Args) -> int:
    import trio

    from trio_swarm.frontends.acp.server import serve
    from trio_swarm.protocol.methods import Spawn

    chosen = ("engine", "model", "provider", "profile", "scope", "permissions")
    login = Login.here()
    options = {name: getattr(args, name) for name in chosen}
    pattern = Spawn(cwd="", worktree=False, env=login.env, umask=login.umask, **options)
    status = output.DONE
    try:
        trio.run(serve, pattern)
    except* KeyboardInterrupt:  # Before Python 3.11.4, one raised here would be put in a group.
        status = output.DETACHED
    return status
