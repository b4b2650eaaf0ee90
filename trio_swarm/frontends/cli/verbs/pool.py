"""`pool`. Its verbs are carried out in `frontends/pool/verbs/`."""

from trio_swarm.frontends.cli import output, task_flags, worker_flags
from trio_swarm.frontends.cli.parsing import Args, Parser, Verbs
from trio_swarm.frontends.shared.times import seconds


def add_verbs(verbs: Verbs) -> None:
    pool = Verbs(verbs.add("pool", None, "give tasks to whichever machine is free", "pool ls"))

    def add(name: str, summary: str, example: str) -> Parser:
        parser = pool.add(name, perform, summary, f"pool {name} {example}".strip())
        parser.set_defaults(pool_verb=name)
        parser.leave_out_of_help("--host")
        return parser

    parser = add("run", "submit a task, and wait for it", '--land merge "Fix the test"')
    parser.add_argument("prompt", metavar="PROMPT", help="the task, or - to read it")
    parser.add_argument("-d", "--detach", action="store_true", help="print its name and return")
    parser.add_argument("-n", "--name", help="default: made from the task")
    parser.usage = "%(prog)s [FLAGS] PROMPT [-- ARGUMENTS FOR THE ENGINE]"
    task_flags.add(parser, has_attempts=False)
    parser.leave_out_of_help("--terminal", "--conversation", "--from", "--worktree")

    parser = add("apply", "submit the tasks in a backlog file", "-d night.toml")
    parser.add_argument("file", metavar="FILE", help="a TOML file, whose keys are `run`'s flags")
    parser.add_argument("-d", "--detach", action="store_true", help="return once they are stored")
    parser.add_argument("--dry-run", action="store_true", help="only check it, and show the order")

    parser = add("ls", "list the tasks, those that need you first", "--scope night")
    parser.add_argument("--scope", help="only that scope's")
    parser.add_argument("-q", "--quiet", action="store_true", help="print only names")

    one = {
        "logs": add("logs", "print a task's transcript", "-f night/api"),
        "approve": add("approve", "allow what a task asks", "night/api"),
        "deny": add("deny", "refuse what a task asks", 'night/api "Use the test database"'),
        "answer": add("answer", "answer a task's question", "night/api Postgres"),
    }
    for name, parser in one.items():
        parser.add_argument("task", metavar="TASK", help="its whole name")
        if name != "logs":
            parser.add_argument("--request", metavar="ID", help="needed when several are open")
    one["logs"].add_argument("-f", "--follow", action="store_true", help="until the task ends")
    one["deny"].add_argument("why", metavar="WHY", nargs="?", help="passed on to the model")
    one["deny"].set_defaults(last_word="why")
    one["answer"].add_argument("text", metavar="TEXT", help="your words, or an option's number")

    several = {
        "wait": add("wait", "wait for tasks, and exit by the worst outcome", "--scope night"),
        "cancel": add("cancel", "end tasks, wherever they are", "night/api"),
        "retry": add("retry", "run a failed task again, or take one from a silent machine", "api"),
    }
    for parser in several.values():
        parser.add_argument("tasks", metavar="TASK", nargs="*", help="its whole name")
        parser.add_argument("--scope", help="in place of names: all tasks of that scope")
    several["wait"].add_argument(
        "--timeout", metavar="S", type=seconds, help="give up with status 124"
    )
    several["wait"].add_argument(
        "--or-blocked", action="store_true", help="return with status 3 if one needs a person"
    )

    parser = add(
        "work", "take tasks on this machine", "--slots 4 --repository git@git.example:shop"
    )
    worker_flags.add(parser, are_required=True)


def perform(args: Args) -> int | None:
    import asyncio

    try:
        from trio_swarm.frontends.pool.verbs import directing, submitting, watching, working
    except ImportError as error:
        output.complain(lacking_extra(error))
        return output.FAILED
    modules = (directing, submitting, watching, working)
    (verb,) = (getattr(it, args.pool_verb) for it in modules if hasattr(it, args.pool_verb))
    try:
        status: int | None = asyncio.run(verb(args))
    except KeyboardInterrupt:
        output.hint("\nDetached. What was submitted goes on: `swarm pool ls` shows it.", None)
        return output.DETACHED
    return status


def lacking_extra(error: ImportError) -> str:
    cure = "Install trio-swarm again, as '.[pool]' in the clone, with uv, pipx or pip as before."
    return f"The pool needs the temporalio package ({error}). {cure}"
