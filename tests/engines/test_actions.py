"""A request's action, from what each engine says. Real engines are in the conformance tests."""

import pytest

from trio_swarm.engines import actions, apply_patch
from trio_swarm.engines.acp.calls import AcpCall
from trio_swarm.engines.actions import WHOLE_FILE
from trio_swarm.engines.claude import tools as claude
from trio_swarm.engines.codex import tui_calls as codex_tui
from trio_swarm.engines.codex.tools import Tools
from trio_swarm.engines.pi import tools as pi
from trio_swarm.protocol import limits
from trio_swarm.protocol.records import Action


@pytest.mark.parametrize(
    ("paths", "folder", "placed"),
    [
        (["a", "./b//c", "/d", "/w/a"], "/w", ("/w/a", "/w/b/c", "/d")),
        (["link/../a"], "/w", ("/w/link/../a",)),
        (["/a", "b"], None, None),
        (["/a", "~/b"], "/w", None),
        (["/a", 7], "/w", None),
        ([], "/w", None),
    ],
)
def test_an_edit_has_all_its_paths_absolute_or_there_is_no_action(paths, folder, placed):
    action = actions.edit("Write", paths, folder)
    assert (action and action.paths) == placed


def test_a_diff_has_the_lines_that_change_and_a_long_one_is_left_out():
    edit = {"file_path": "/f", "old_string": "a\nb\nc\n", "new_string": "a\nB\nc\n"}
    assert claude.action_of("Edit", edit).diff == "--- /f\n+++ /f\n@@\n-b\n+B\n"
    long = {"file_path": "/f", "content": "x" * limits.TEXT_CHARACTERS}
    assert claude.action_of("Write", long) == Action("edit", "Write", paths=("/f",))


def test_a_tool_that_only_has_the_name_of_one_of_pis_is_no_command():
    call = {"tool": "bash", "input": {"command": "ls"}}
    assert pi.action_of(call | {"isBuiltIn": True}) == Action("command", "bash", "ls")
    assert pi.action_of(call | {"isBuiltIn": False}) == Action("tool", "bash")
    assert pi.action_of(call) is None


def test_the_title_of_an_acp_call_is_not_taken_for_its_command():
    call = AcpCall()
    call.revise({"kind": "execute", "title": "ls"}, "/w")
    assert call.action(call.kind, "/w") is None
    call.revise({"rawInput": {"command": "ls; rm x"}}, "/w")
    assert call.action(call.kind, "/w") == Action("command", command="ls; rm x")


class Asked:
    def withdraw(self, ref):
        pass

    def ask(self, *request, action):
        self.action = action


@pytest.mark.parametrize(
    ("given", "command"),
    [
        ("/bin/bash -lc 'make && ls'", "make && ls"),
        ("./bash -lc ls", "./bash -lc ls"),
        ("/bin/../tmp/bash -lc ls", "/bin/../tmp/bash -lc ls"),
    ],
)
def test_only_the_systems_shell_is_taken_off_a_command_of_codexs(given, command):
    request = {"id": 1, "method": "item/commandExecution/requestApproval"}
    Tools().read_request(request | {"params": {"command": given}}, report := Asked())
    assert report.action.command == command


def test_a_patch_in_codexs_interface_names_every_file_and_where_it_moves():
    patch = "*** Update File: a\n*** Move to: b\n@@\n-x\n+y\n*** Add File: /c\n+z\n"
    given = {"command": f"*** Begin Patch\n{patch}*** End Patch"}
    action = codex_tui.action_of({"tool_name": "apply_patch", "tool_input": given, "cwd": "/w"})
    assert action.paths == ("/w/a", "/w/b", "/c")
    assert action.diff == f"--- /w/a\n+++ /w/b\n@@\n-x\n+y\n--- /c\n+++ /c\n{WHOLE_FILE}\n+z\n"


def test_a_diff_says_what_its_lines_alone_would_hide():
    def hunk(tool, **given):
        diff = claude.diff_of(tool, {"file_path": "/f", **given})
        return diff and diff.removeprefix("--- /f\n+++ /f\n")

    assert hunk("Write", content="") == f"{WHOLE_FILE}\n"
    joining = hunk("Edit", old_string="a\n", new_string="a")
    assert joining == "@@\n\\ The newline at the end is removed\n"
    everywhere = hunk("Edit", old_string="a", new_string="b", replace_all=True)
    assert everywhere == "@@ Every occurrence\n-a\n+b\n"
    assert hunk("Edit", old_string="a", new_string="a") is None
    deleted = apply_patch.read("*** Delete File: f\n*** End Patch")
    assert deleted == (["f"], "--- f\n+++ f\n@@ The file is deleted\n")
