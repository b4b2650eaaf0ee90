"""What is refused before it is submitted, each in one line with the cure."""

import pytest

pytestmark = pytest.mark.slow


def refusal(pool, *words, **options):
    (line,) = pool.swarm(*words, status=1, **options).stderr.splitlines()
    return line


def test_what_no_worker_could_do_is_refused_before_the_server_is_asked(unserved):
    pool, run = unserved, ("run", "-e", "shell")
    assert "temporal server start-dev" in refusal(pool, *run, "true")
    assert "Push them as files" in refusal(pool, *run, "-", input="x" * 500_000)
    assert "cannot be a name" in refusal(pool, *run, "-n", "a..b", "true")
    assert "cannot take --terminal" in refusal(pool, "run", "-t", "Hello")
    (file := pool.repo.top / "loop.toml").write_text(
        '[tasks.a]\nprompt = "A"\nafter = "b"\n[tasks.b]\nprompt = "B"\nafter = "a"\n'
    )
    assert "There is a cycle" in refusal(pool, "apply", file)
    pool.repo.write({"a.txt": "changed"})
    assert "a.txt has changes that no worker would see" in refusal(pool, *run, "true")
    pool.repo.commit({"a.txt": "changed"})
    assert "Run `git push origin HEAD:main`" in refusal(pool, *run, "true")
    assert "start-dev" in refusal(pool, *run, "--base", "origin/main", "true")
    assert not (pool.machine.state / "daemon.log").exists()


def test_plain_text_is_not_sent_to_another_machine_unless_that_is_asked_for(unserved):
    far = '[pool]\naddress = "pool.invalid:7233"\n'
    unserved.machine.configure(far)
    assert "would go there in plain text" in refusal(unserved, "ls")
    unserved.machine.configure(f"{far}tls = false")
    assert "pool.invalid:7233" in (said := refusal(unserved, "ls"))
    assert "plain text" not in said


def test_without_the_extra_the_cure_is_named(machine):
    (machine.root / "temporalio.py").write_text("raise ImportError('No module named temporalio')")
    ran = machine.swarm("pool", "ls", status=1, env={"PYTHONPATH": str(machine.root)})
    (line,) = ran.stderr.splitlines()
    assert "[pool]" in line
