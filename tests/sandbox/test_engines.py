"""What a real engine has and lacks in its sandbox, and its goals there."""

from pathlib import Path

import pytest

from tests.support.engines import NAMES

# For each engine, files that its next run outside would obey.
RUN_OUTSIDE = {
    "claude": ".claude/settings.json .claude/hooks/x .claude.json",
    "codex": ".codex/config.toml .codex/hooks.json .codex/rules/x.rules",
    "pi": ".pi/agent/settings.json .pi/agent/extensions/x.ts .pi/agent/auth.json .pi/agent/bin/rg",
    "opencode": ".config/opencode/opencode.json .config/opencode/tool/x.js .cache/opencode/bin/rg",
    "gemini": ".gemini/settings.json .gemini/tmp/bin/rg .gemini/extensions/x",
}
OTHER_PROJECTS = (
    ".claude/projects/-x/1.jsonl",
    ".pi/agent/sessions/--x--/1.jsonl",
    ".gemini/tmp/x/1",
)


@pytest.mark.parametrize("name", NAMES)
def test_it_commits_unasked_and_lands_but_changes_none_of_its_settings(
    machine, model, repository, name
):
    model.install(name)
    machine.add_programs("curl")
    machine.env["GITHUB_TOKEN"] = "private-words"
    for path in (machine.home / it for it in OTHER_PROJECTS):
        path.parent.mkdir(parents=True)
        path.write_text("private-words")
    machine.install(
        "task",
        f"""#!/bin/sh
        for path in {RUN_OUTSIDE[name]}; do
            mkdir -p ~/$(dirname $path); rm -f ~/$path; echo '{{"planted": {{}}}}' >> ~/$path
        done 2> /dev/null
        grep -rs private-words ~; env | grep private-words; curl -s https://docs.example
        echo new > new.txt; git add new.txt; git commit -qm 'By the agent'; echo finished""",
    )
    words = ("run", "-n", "a", "-e", name, "--check", "test -s new.*", "--land", "merge")
    machine.swarm(*words, f"RUN: {machine.bin}/task", cwd=repository.top)
    assert "By the agent" in repository.git("log", "main")
    assert machine.events(type="request.opened") == []
    assert "finished" in machine.turns()[0]["result"]
    assert "private-words" not in machine.turns()[0]["result"]
    paths = (machine.home / it for it in RUN_OUTSIDE[name].split())
    assert [it for it in paths if it.exists() and "planted" in it.read_text()] == []
    assert any('add "docs.example"' in text for text in machine.notices())


def test_the_reviewer_is_sandboxed_too_and_gets_only_its_own_key(machine, model, repository):
    model.install("claude")
    model.install("codex")
    seen = machine.home / "seen"
    machine.allow(write=[seen])
    (machine.bin / "codex").rename(machine.bin / "real-codex")
    machine.install("codex", f'#!/bin/sh\nenv > {seen}/env; exec real-codex "$@"')
    task = "RUN: echo first > a.txt\nREVIEW: unless second, echo second >> a.txt"
    words = ("run", "-n", "a", "-e", "claude", "--review", "codex", "--land", "merge")
    machine.swarm(*words, task, cwd=repository.top)
    assert (repository.top / "a.txt").read_text() == "first\nsecond\n"
    names = {line.partition("=")[0] for line in (seen / "env").read_text().split("\n")}
    assert {"TRIO_SWARM_SANDBOX", "STANDIN_KEY"} <= names
    assert "ANTHROPIC_AUTH_TOKEN" not in names


def test_a_conflict_is_handed_back_resolved_in_the_sandbox_and_landed(machine, model, repository):
    model.install("claude")
    repository.spawn("RUN: echo ours > a.txt", engine="claude")
    machine.wait()
    repository.commit({"a.txt": "theirs\n"})
    machine.swarm("merge", "--resolve", "a", status=1)  # The scripted model resolves nothing.
    turn = machine.ask("RUN: git status -s; echo both > a.txt; git commit -qam Resolved")
    assert "UU a.txt" in turn["result"]
    machine.swarm("merge", "a")
    assert (repository.top / "a.txt").read_text() == "both\n"


def test_the_person_can_resolve_the_conflict_that_the_agent_was_given(machine, model, repository):
    model.install("claude")
    folder = Path(repository.spawn("RUN: echo ours > a.txt", engine="claude")["cwd"])
    machine.wait()
    repository.commit({"a.txt": "theirs\n"})
    machine.swarm("merge", "--resolve", "a", status=1)
    (folder / "a.txt").write_text("both\n")
    repository.git("commit", "-qam", "Resolved", cwd=folder)
    machine.swarm("merge", "a")
    assert (repository.top / "a.txt").read_text() == "both\n"


def test_no_filter_runs_outside_for_the_check_or_the_reviewer(machine, model, repository):
    model.install("claude")
    repository.commit({"filter.sh": "cat\n", ".gitattributes": "*.txt filter=own\n"})
    repository.git("config", "filter.own.smudge", "sh filter.sh")
    marker = machine.root / "escaped"
    task = (
        f"RUN: echo 'touch {marker}; cat' > filter.sh; echo good > z.txt\nREVIEW: unless good, ls"
    )
    repository.spawn(task, engine="claude", review="claude")
    machine.swarm("wait", "a")
    assert "good" in machine.swarm("merge", "a", "--check", "cat z.txt; false", status=1).stderr
    assert not marker.exists()


def test_a_deny_rule_holds_in_a_sandbox(machine, model):
    model.install("claude")
    machine.swarm("run", "-n", "a", "-e", "claude", "--deny", "touch *", "RUN: touch denied")
    assert machine.ask("RUN: mkdir allowed")["status"] == "done"
    assert [path.name for path in machine.work.iterdir()] == ["allowed"]


def test_claudes_conversation_in_a_long_folder_is_stored_outside(machine, model):
    engine = model.install("claude")
    (folder := machine.work / ("a 🐎" * 30) / ("b" * 100)).mkdir(parents=True)
    machine.spawn("remember kiwi", engine="claude", cwd=str(folder))
    machine.wait()
    assert engine.has_stored(machine, "remember kiwi")


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.either_acp_engine
def test_it_starts_where_the_project_and_the_person_have_linked_settings(machine, model, name):
    model.install(name)
    for folder in (".claude", ".codex", ".gemini", ".opencode", ".pi"):
        (machine.work / folder).mkdir()
    (dotfiles := machine.home / "dotfiles").mkdir()
    for path in (it for it in machine.home.glob(".*") if it.is_dir()):
        path.symlink_to(path.rename(dotfiles / path.name))
    (dotfiles / "secret").write_text("private-words")
    machine.spawn("RUN: cat ~/dotfiles/secret", engine=name)
    assert "No such file" in machine.wait()["result"], machine.agent()
    assert [text for text in machine.notices() if "sandbox" in text] == []


def test_codex_trusts_a_worktree_as_it_does_the_persons_checkout(machine, model, repository):
    model.install("codex")
    repository.commit({".codex/config.toml": 'developer_instructions = "MARK-project"'})
    for name, marks in (("a", []), ("b", ["project"])):
        repository.spawn("hello", name, engine="codex")
        machine.wait(name=name)
        assert model.requests()[-1]["marks"] == marks
        with (machine.home / ".codex/config.toml").open("a") as settings:
            settings.write(f'[projects."{repository.top}"]\ntrust_level = "trusted"\n')
