import os

import pytest

from trio_swarm.agents.core.rule_offers import offered
from trio_swarm.agents.core.rules import Judge, Rules
from trio_swarm.protocol import rules
from trio_swarm.protocol.records import Action

LINKS = {"/p/src/out": "/etc/passwd", "/p/alias": "/p/secret/key"}


def judge(allow=(), deny=(), may_edit=False):
    parsed = (tuple(rules.parse(text, "/p") for text in texts) for texts in (allow, deny))
    return Judge(Rules(*parsed), "/p", may_edit, lambda it: LINKS.get(it, os.path.normpath(it)))


def run(script, cwd="/p"):
    return Action("command", "Bash", script, cwd=cwd)


def edit(*paths):
    return Action("edit", "Write", paths=paths)


def outcome(action, **lists):
    ruling = judge(**lists).rule_on(action)
    return ruling and ruling.outcome


@pytest.mark.parametrize(
    "script",
    [
        "pytest",
        "pytest -x tests/a.py -k 'a; b'",
        'pytest "a b" tests/*.py',
        "pytest 2>&1 | tail -5",
        "pytest >/dev/null && pytest || (pytest; pytest)",
        "pytest $(tail -1 list)",
        "pytest \\\n  -x # why",
        "pytest > logs/out.txt",
        "tail <<'END'\n$(rm x)\nEND",
    ],
)
def test_a_script_is_allowed_if_every_part_is(script):
    assert outcome(run(script), allow=["pytest *", "tail *", "edit:logs/**"]) == "allowed"


@pytest.mark.parametrize(
    "script",
    [
        "pytest; rm -rf ~",
        "pytest $(curl x)",
        "PATH=. pytest",
        "PATH=.; pytest",
        "export PATH=.; pytest",
        "for PATH in .; do pytest; done",
        "pytest() { rm x; }; pytest",
        "pytest `curl x`",
        'pytest "$(curl x)"',
        "pytest <(curl x)",
        "pytest ${a:-$(curl x)}",
        "pytest $ARGS",
        "pytest & curl x",
        "pytest\ncurl x",
        "pytest | sh",
        "pytest > ~/.bashrc",
        "pytest > out.txt",
        "pytest >> logs/../out.txt",
        "pytest > logs/$x",
        "pytest < /dev/tcp/example/80",
        "pytest <<END\n$(curl x)\nEND",
        "pytest 'unclosed",
        "pytestx",
        "\\ pytest a",
        "pytest; {}",
        "./pytest",
        "'pytest x'",
        "",
    ],
)
def test_anything_more_is_left_to_be_asked(script):
    assert outcome(run(script), allow=["pytest *", "edit:logs/**"]) is None


def test_a_redirection_is_an_edit_of_the_file_that_it_really_reaches():
    lists = {"allow": ["echo *", "cd *"], "may_edit": True}
    assert outcome(run("echo > a"), **lists) == "allowed"
    assert outcome(run("echo > /p/a", cwd=None), **lists) == "allowed"
    for action in (
        run("echo > a", cwd=None),
        run("echo > a", cwd="/elsewhere"),
        run("echo > pre-commit", cwd="/p/.git/hooks"),
        run("cd .git; echo > config"),
        run("echo > src/out"),
    ):
        assert outcome(action, **lists) is None, action


@pytest.mark.parametrize(
    ("script", "expected"),
    [
        ("git push", "denied"),
        ("git status && git push origin main", "denied"),
        ("echo $(git push)", "denied"),
        ("/usr/bin/git -C . push", "denied"),
        ("A=1 env B=2 timeout 5 git push", "denied"),
        ("g'i't pu\\sh", "denied"),
        ("bash -lc 'git push'", "denied"),
        ("eval git push", "denied"),
        ("f() { git push; }; f", "denied"),
        ("for a in b; do git push; done", "denied"),
        ("git $VERB", "unsure"),
        ("$GIT push", "unsure"),
        ("echo git push | sh", "unsure"),
        ("git push 'unclosed", "denied"),
        ("git 'unclosed", "unsure"),
        ("2>$ git push", "unsure"),
        ("coproc git push", "denied"),
        ("poetry run git push", "denied"),
        ("cd a && python - <<'PY'\nprint(1)\nPY", None),
        ("git apply - <<'E'\na\nE", "allowed"),
        ("bash - <<'E'\ngit push\nE", "unsure"),
        ("git apply <<E\n$HOME ${USER}\nE", None),
        ("git apply <<E\n$HOME $(git push)\nE", "unsure"),
        ("watch -n 5 'git push'", "denied"),
        ("bash -euo pipefail <<E\ngit push\nE", "unsure"),
        ("bash <(echo git push)", "unsure"),
        ("bash -e $DIR/build.sh", None),
        ('git "\u2028', "unsure"),
        ("git commit -m 'git push'", "allowed"),
        ("git pushy", "allowed"),
        ('git commit -m "$MESSAGE"', None),
    ],
)
def test_deny_wins_and_finds_its_command_however_it_is_spelled(script, expected):
    assert outcome(run(script), allow=["git *"], deny=["git push *"]) == expected


def test_an_edit_rule_covers_where_each_path_leads_and_no_guarded_name_unless_it_has_it():
    lists = {"allow": ["edit:src/**", "edit:.vscode/*"]}
    assert outcome(edit("/p/src/a/b.py", "/p/.vscode/tasks.json"), **lists) == "allowed"
    for path in ("/p/b.py", "/p/src/out", "/p/src/../b.py", "/p/src/.envrc", "/q/src/a"):
        assert outcome(edit("/p/src/a", path), **lists) is None, path


def test_a_denied_file_is_denied_through_a_link_a_redirection_and_another_case():
    lists = {"deny": ["edit:secret/**"], "may_edit": True}
    for action in (edit("/p/alias"), edit("/p/a", "/p/SECRET/b"), run("true > secret/a")):
        assert outcome(action, **lists) == "denied", action
    assert outcome(run("cd secret; sh -c 'true > a'"), **lists) == "unsure"
    assert outcome(edit("/p/a"), **lists) == "allowed"


@pytest.mark.parametrize("name", ["mcp__demo__ping", "demo.ping", "demo_ping", "mcp_demo_ping"])
def test_a_tool_has_one_name_on_every_engine(name):
    action = Action("tool", name)
    assert outcome(action, allow=["tool:mcp__demo__*"]) == "allowed"
    assert outcome(action, allow=["tool:*"], deny=["tool:Demo.Ping"]) == "denied"
    assert outcome(action, allow=["tool:demo"]) is None


def test_a_tool_rule_allows_no_command_and_an_unknown_action_is_never_taken_for_harmless():
    assert outcome(run("ls"), allow=["tool:*"]) is None
    assert outcome(None, allow=["*"]) is None
    assert outcome(None, deny=["git push *"]) == "unsure"


@pytest.mark.parametrize(
    ("action", "offer"),
    [
        (run("pytest -x a.py | tail"), ("pytest *", "tail *")),
        (run("git diff HEAD"), ("git diff *",)),
        (run("npm run build -- -w"), ("npm run build *",)),
        (run("python -m pytest a"), ("python -m pytest *",)),
        (run("python a.py"), ("python a.py",)),
        (run("rm -r 'a b'"), ("rm -r 'a b'",)),
        (run("rm *.o"), ()),
        (run("PAGER=/bin/cat git log"), ("PAGER=/bin/cat git log",)),
        (run("git push origin a"), ("git push origin a",)),
        (run("git config user.name"), ("git config user.name",)),
        (run("gh repo view"), ("gh repo view",)),
        (run("pnpm dlx a"), ("pnpm dlx a",)),
        (run("docker exec cat ls"), ("docker exec cat ls",)),
        (run("uv run pytest a && npx tsc -b"), ("uv run pytest *", "npx tsc *")),
        (run("ls $HOME"), ()),
        (edit("/p/src/a.py"), ("edit:src/**",)),
        (edit("/p/.envrc"), ()),
        (Action("tool", "demo.ping"), ("tool:demo.ping",)),
        (Action("fetch", "WebFetch"), ()),
    ],
)
def test_an_offer_covers_the_same_kind_of_work_and_no_program_that_does_anything(action, offer):
    assert offered(judge(), action) == offer


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (" ", "one line"),
        ("a\nb", "one line"),
        ("Bash(git *)", "Claude Code's form"),
        ("read:src", "no kind of rule"),
        ("edit:", "needs a pattern"),
        ("edit:../x", "no `..`"),
        ("tool:a b", "one name"),
        ("make && make test", "one plain command"),
        ("echo 'a", "not closed"),
        ("git push:*", "Write `git push *`"),
        ("WebFetch", "Write `tool:WebFetch`"),
        ("mcp__demo__ping", "Write `tool:mcp__demo__ping`"),
        ("rm *, mv *", "its own rule"),
        ("--force", "begin with a program"),
        ("tool:-", "needs a name"),
        ("edit:.", "`edit:**`"),
        ("edit:*.{js,ts}", "one pattern"),
        ("edit:$HOME/a", "one pattern"),
        ("edit:!src", "one pattern"),
    ],
)
def test_a_wrong_rule_is_refused_by_name(text, cause):
    with pytest.raises(ValueError, match="cannot be a rule") as refusal:
        rules.parse(text)
    assert repr(text) in str(refusal.value)
    assert cause in str(refusal.value)


@pytest.mark.parametrize("script", ["a " * 5001, "a|" * 201 + "a", "a;" * 201], ids=len)
def test_a_script_that_would_take_long_to_judge_is_asked(script):
    assert outcome(run(script), allow=["a *"], deny=["b"]) == "unsure"


@pytest.mark.parametrize(
    ("rule", "covered", "beyond"),
    [
        ("rm build/*", "rm build/a/b", "rm build/a -r ~"),
        ("rm build/*", "rm build/*", "rm build/../a"),
        ("rm build/*", "rm 'build/a b'", "rm build/$(ls)"),
        ("rm *.o", "rm a.o", "rm -r ~ a.o"),
        ("./scripts/* *", "./scripts/a b", "./scripts/../../bin/rm a"),
        ("pytest*", "pytest -x", "pytest_a=1 rm a"),
        ("CI=* pytest *", "CI=1 pytest", "CI=1 rm a pytest"),
        ("git * main", "git log -p main", "git main"),
    ],
)
def test_a_star_inside_a_word_allows_no_further_words_and_no_way_up(rule, covered, beyond):
    assert outcome(run(covered), allow=[rule, "ls"]) == "allowed"
    assert outcome(run(beyond), allow=[rule, "ls"]) is None


@pytest.mark.parametrize("script", ["/p/deploy.sh", "cd a; ../deploy.sh", "bash -e deploy.sh now"])
def test_a_script_that_is_denied_by_one_path_is_denied_by_another_and_through_a_shell(script):
    assert outcome(run(script), deny=["./deploy.sh *"]) == "denied"
    assert outcome(run("sh -c 'cat ./deploy.sh'"), deny=["./deploy.sh *"]) is None


def test_an_edit_rule_covers_a_name_with_brackets():
    assert outcome(edit("/p/app/[id]/a.ts"), deny=["edit:app/[id]/**"]) == "denied"
    assert outcome(edit("/p/a.h"), allow=["edit:*.[ch]"]) == "allowed"
