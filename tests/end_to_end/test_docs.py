"""The docs against the product: examples are run, and references must be complete."""

import json
import re
import shutil
import subprocess
import sys

import jsonschema
import msgspec
import pytest

from tests.support.examples import examples
from tests.support.machine import CHECKOUT
from tests.support.needs import need
from tests.support.processes import all_arguments
from tests.support.repository import Repository
from trio_swarm import config
from trio_swarm.frontends.cli.main import MODULES
from trio_swarm.protocol import events, news, records
from trio_swarm.protocol.errors import Code
from trio_swarm.protocol.methods import METHODS
from trio_swarm.protocol.schema import openrpc

PROTOCOL = (CHECKOUT / "protocol.md").read_text()


def cell(name, heading):
    """The names in the second column of a name's row."""
    section = PROTOCOL.split(f"\n## {heading}\n")[1].split("\n## ")[0]
    (row,) = re.findall(rf"^\| `{re.escape(name)}` \|(.*?)\|", section, re.MULTILINE)
    return set(re.findall(r"`(\w+\??)`", row))


def documented(struct, leave_out=()):
    fields = (field for field in msgspec.structs.fields(struct) if field.name not in leave_out)
    return {field.encode_name + "?" * (not field.required) for field in fields}


def test_the_committed_schema_is_current():
    committed = json.loads((CHECKOUT / "docs" / "openrpc.json").read_text())
    assert committed == json.loads(json.dumps(openrpc())), "run: swarm schema > docs/openrpc.json"


def test_real_replies_fit_the_schema(machine):
    machine.spawn("echo hello")
    machine.wait()
    document = machine.call("rpc.discover")
    assert document == machine.json("schema")
    results = {method["name"]: method["result"]["schema"] for method in document["methods"]}
    for name in ("agent.get", "turn.list", "events.read", "agent.stop"):
        schema = results[name] | {"components": document["components"]}
        jsonschema.validate(machine.call(name, agent="a"), schema)


def test_the_protocol_page_has_every_method_event_field_and_error():
    for name, method in METHODS.items():
        assert cell(name, "Methods") == documented(method), name
    common = events.BaseEvent.__struct_fields__
    for name, event in (events.TYPES | news.TYPES).items():
        assert cell(name, "Events") == documented(event, leave_out=common), name
    kinds = (records.Agent, records.Turn, records.Request, records.Usage, records.Reason)
    kinds += (records.Thread, records.Job, records.Run, records.Goal, records.WorkSize)
    names = [*Code, *(field for kind in kinds for field in kind.__struct_fields__)]
    assert [name for name in names if f"`{name}`" not in PROTOCOL] == []


@pytest.mark.slow
def test_the_nc_and_socat_examples_work(machine):
    need("nc")
    need("socat")
    listing, turn, heard, removed = (
        list(map(json.loads, machine.run("sh", "-c", example).stdout.splitlines()))
        for example in examples("protocol.md", "sh")
    )
    assert listing == [{"jsonrpc": "2.0", "id": 1, "result": {"agents": []}}]
    assert turn[1]["result"]["result"] == heard[1]["params"]["event"]["text"] == "hello\n"
    assert removed == [{"id": turn[0]["result"]["id"]}]


@pytest.mark.slow
def test_the_python_examples_work_and_start_the_daemon(machine):
    for example in examples("docs/clients.md", "python"):
        assert machine.run(sys.executable, "-c", example).stdout == "hello\n"
        machine.swarm("daemon", "stop")


@pytest.mark.slow
def test_the_example_of_undo_and_fork_works(machine):
    (example,) = examples("docs/undo.md", "sh")
    said = machine.run("sh", "-ec", example, cwd=Repository(machine).top).stdout
    assert re.findall(r"^[-+]\w+", said, re.MULTILINE) == ["-good", "+bad", "-good", "+better"]
    assert machine.call("agent.list")["agents"] == []


def test_the_settings_example_is_valid_and_shows_the_defaults():
    (example,) = examples("docs/settings.md", "toml")
    settings = config.parse(example.encode())
    assert (settings.lifecycle, settings.restore) == (config.Graces(), config.Restore())
    assert settings.limits == config.Limits()
    assert config.parse(example.replace("\n# ", "\n").encode()).limits.request_timeout == 600


def test_the_commands_page_has_every_verb():
    page = (CHECKOUT / "docs" / "commands.md").read_text()
    verbs = " ".join(MODULES.values()).split()
    assert len(verbs) > 20
    assert [verb for verb in verbs if not re.search(rf"`{verb}[ `]", page)] == []


@pytest.fixture
def clone(machine):
    """The working tree as a fresh clone would have it."""
    need("git")
    listed = ["git", "ls-files", "-z", "--cached", "--others", "--exclude-standard"]
    for name in subprocess.check_output(listed, cwd=CHECKOUT, text=True).split("\0")[:-1]:
        if (CHECKOUT / name).is_file():
            (machine.root / "clone" / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(CHECKOUT / name, machine.root / "clone" / name)
    (machine.bin / "swarm").unlink()
    return machine.root / "clone"


@pytest.mark.slow
def test_installed_from_a_git_url_it_works_with_the_source_gone(machine, clone):
    identity = ("-c", "user.name=test", "-c", "user.email=test@example.invalid")
    for words in (("init", "-q"), ("add", "."), (*identity, "commit", "-qm", "all")):
        machine.run("git", *words, cwd=clone)
    venv = machine.root / "venv"
    # Only pip runs in our own environment, which is what says where packages come from.
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", venv], check=True)
    pip = [sys.executable, "-m", "pip", "--python", venv / "bin" / "python", "install", "--quiet"]
    subprocess.run([*pip, f"git+file://{clone}"], check=True)
    shutil.rmtree(clone)
    page = "trio_swarm/frontends/web/page"
    shipped = {file.name for file in venv.glob(f"lib/*/site-packages/{page}/*")}
    assert shipped == {file.name for file in (CHECKOUT / page).iterdir()}
    for command in (["swarm"], ["trio-swarm"], ["python", "-m", "trio_swarm"]):
        ran = machine.run(venv / "bin" / command[0], *command[1:], "run", "-e", "shell", "echo hi")
        assert ran.stdout == "hi\n"
    assert str(CHECKOUT) not in all_arguments(machine.processes())


def test_every_link_between_pages_leads_somewhere_and_the_readme_lists_every_page():
    pages = [CHECKOUT / name for name in ("README.md", "protocol.md", "CHANGELOG.md")]
    pages += CHECKOUT.glob("docs/*.md")
    for page in pages:
        for name, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
            target = page.parent / name if name else page
            assert target.exists(), (page.name, name)
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE) if anchor else []
            slugs = [re.sub(r"[^\w -]", "", it.lower()).replace(" ", "-") for it in headings]
            assert anchor in ("", *slugs), (page.name, name, anchor)
        assert page == pages[0] or f"{page.name})" in pages[0].read_text(), page.name
