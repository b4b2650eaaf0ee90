"""How turns end and what they use on OpenCode and pi, beyond what all engines are checked for."""

import pytest

from tests.support.needs import need
from tests.support.waiting import until

both_engines = pytest.mark.parametrize("name", ["opencode", "pi"])


@pytest.fixture(params=[False, True], ids=["headless", "terminal"])
def terminal(request):
    if request.param:
        need("tmux")
    return request.param


def refusal(turn):
    assert (turn["status"], turn["error"]["code"]) == ("failed", "PROMPT_REFUSED"), turn
    return turn["error"]["detail"]


@both_engines
def test_no_credit_and_a_revoked_login_keep_the_queue(machine, model, name, terminal):
    model.install(name)
    machine.spawn("FAIL: credit", engine=name, terminal=terminal)
    machine.send("FAIL: revoked")
    machine.send("hello")
    machine.wait("t1")
    assert machine.reaches(state="held")["reason"]["code"] == "CREDENTIAL_REQUIRED"
    assert machine.statuses() == ["failed", "queued", "queued"]
    if terminal:
        return  # A pane is slow to start again, and errors are read there by the same code.
    machine.swarm("resume", "a")
    machine.wait("t2")
    assert "oauth token" in machine.reaches(state="held")["reason"]["detail"]
    assert machine.statuses() == ["failed", "failed", "queued"]


def test_opencode_reports_each_call_once_and_each_retry(machine, model, terminal):
    model.install("opencode")
    params = {"model": "standin/priced-model", "permissions": "all", "terminal": terminal}
    machine.spawn("RUN: true", engine="opencode", **params)
    assert list(machine.wait()["usage"].values())[:4] == [200, 20, None, 2]
    calls = [(used["model"], used["usage"]["cost_usd"]) for used in machine.events(type="usage")]
    assert calls == [("standin/priced-model", 1)] * 2
    machine.send("FAIL: 500")
    until(lambda: "The model request failed (scripted 500). Retry 1." in machine.notices())


def test_pi_names_the_model_of_each_call(machine, model, terminal):
    model.install("pi")
    machine.spawn("RUN: true", engine="pi", permissions="all", terminal=terminal)
    machine.wait()
    assert [used["model"] for used in machine.events(type="usage")] == ["usual"] * 2


def test_an_opencode_plugin_may_stop_a_prompt_in_any_hook(machine, model, terminal):
    model.install("opencode").add_plugin(
        machine,
        """async "chat.message"(_, { parts }) {
          globalThis.typed = parts[0].text;
          if (typed === "emptied") parts.length = 0;
        },
        async "experimental.chat.messages.transform"() {
          if (typed === "transformed") throw new Error("Not this history.");
        },
        async "chat.params"() {
          if (typed === "prepared") throw new Error("Not this model.");
        },
        async "command.execute.before"() { throw new Error("Not this command."); }""",
    )
    machine.spawn(engine="opencode", terminal=terminal)
    for prompt, words in {
        "emptied": "Nothing was left",
        "transformed": "Not this history.",
        "prepared": "Not this model.",
        "/init now": "Not this command.",
    }.items():
        assert words in refusal(machine.ask(prompt))
    assert model.requests() == []
    assert len(machine.turns()) == 4


def test_a_pi_extension_that_takes_a_prompt_must_pass_it_on_or_be_a_command(
    machine, model, terminal
):
    model.install("pi").extend(
        machine,
        """pi.on("input", async ({ text }) => {
          if (text === "slow") await new Promise((resolve) => setTimeout(resolve, 2500));
          if (text === "reworded") pi.sendUserMessage("other words");
          if (["/silent", "reworded"].includes(text)) return { action: "handled" };
        });
        let typed;
        pi.on("before_agent_start", ({ prompt }) => void (typed = prompt));
        pi.on("agent_start", (_, ctx) => {
          if (typed !== "aborted") return;
          ctx.abort();
          ctx.ui.notify("Over budget.");
        });
        pi.registerCommand("fine", { handler: async () => {} });
        pi.registerCommand("throws", { handler: async () => { throw new Error("No ticket."); } });
        pi.registerCommand("complains", {
          handler: async (_, ctx) => ctx.ui.notify("No branch.", "error"),
        });""",
    )
    machine.spawn(engine="pi", terminal=terminal)
    assert "no reason" in refusal(machine.ask("/silent"))
    assert "Over budget." in refusal(machine.ask("aborted"))
    assert "No ticket." in machine.ask("/throws")["error"]["detail"]
    assert "No branch." in machine.ask("/complains")["error"]["detail"]
    assert machine.ask("/fine")["status"] == "done"
    assert model.requests() == []
    assert machine.ask("reworded")["result"] == "ECHO: other words"
    assert machine.ask("slow")["result"] == "ECHO: slow"
    assert len(machine.turns()) == 7
