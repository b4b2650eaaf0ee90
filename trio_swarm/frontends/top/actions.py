"""What the keys do to agents. Each acts on the row, and the request, that was on the screen."""

import os
import time
from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from textual.screen import Screen

from trio_swarm.client.blocking import Json
from trio_swarm.frontends.cli.verbs import worktree
from trio_swarm.frontends.shared import timeline, wording
from trio_swarm.frontends.shared.standing import BUSY
from trio_swarm.frontends.top import panels, patches
from trio_swarm.frontends.top.dialogs import Choice, Confirm, Field, Form, Submit
from trio_swarm.frontends.top.lines import Span
from trio_swarm.frontends.top.pager import Offer, Pager
from trio_swarm.frontends.top.queue_dialog import QueueDialog
from trio_swarm.frontends.top.records import Key, Row, on_host
from trio_swarm.frontends.top.session import DashboardSession
from trio_swarm.frontends.top.view_state import ViewState
from trio_swarm.protocol.errors import Code, SwarmError

_HERE = "this machine"


@dataclass(frozen=True)
class StartingShell:
    """Where the person is, which is what a new agent inherits."""

    cwd: str
    env: Mapping[str, str]
    umask: int


@dataclass
class Actions:
    """A method returns the dialog to show, if it needs one."""

    session: DashboardSession
    view: ViewState
    origin: StartingShell
    run: Callable[[Awaitable[None]], object]
    say: Callable[..., None]
    """It takes the words, and a style if they are a warning."""
    show: Callable[[Screen[None]], object]
    saved_work_notes: list[str] = field(default_factory=list)
    """Where removed agents' work was saved, to be said again on leaving."""

    def new(self) -> Form:
        hosts = {host or _HERE: host for host in self.session.hosts}

        async def spawn(given: Json, key: str) -> None:
            host = hosts[given.get("host", next(iter(hosts)))]
            params = {name: given[name] or None for name in ("prompt", "engine", "name", "model")}
            chosen = (name for name in ("worktree", "terminal") if given[name] != "default")
            params |= {name: given[name] == "yes" for name in chosen}
            params |= {"scope": self.view.scope, "key": key, "cwd": given["folder"]}
            if given["permissions"] != "default":
                params["permissions"] = given["permissions"]
            if host is None:  # This machine's paths and secrets have no place on another.
                params |= {"cwd": self._folder(given["folder"]), "env": dict(self.origin.env)}
                params["umask"] = self.origin.umask
            agent = await self.session.call(host, "agent.spawn", repeat=True, **params)
            self.view.chosen = Key(host, agent["id"])
            self.view.narrow("", self.view.scope)
            started = f"Started {on_host(host, agent['name'])}."
            self.say(" ".join([started, *agent.get("warnings", ())]))

        fields: list[Field | Choice] = [
            Field("prompt", "what it is to do"),
            Field("engine", "the default, or claude, codex, pi, opencode, gemini, shell"),
            Field("folder", wording.folder(self.origin.cwd) if None in hosts.values() else ""),
            Field("name", "made from the prompt"),
            Field("model", "the engine's default"),
            Choice("worktree", "default", "yes", "no"),
            Choice("terminal", "no", "yes"),
            Choice("permissions", "default", "ask", "edits", "all"),
        ]
        fields += [Choice("host", *hosts)] * (list(hosts) != [_HERE])
        return self._form([("Start an agent", "bold")], "start", fields, spawn)

    def send(self, row: Row) -> Form:
        async def send(given: Json, key: str) -> None:
            turn = await self._call(row, "agent.send", repeat=True, key=key, **given)
            self.say(" ".join([f"Queued {turn['id']} for {row.name}.", *turn.get("warnings", ())]))

        return self._form([(f"Send to {row.name}", "bold")], "send", [Field("prompt")], send)

    def steer(self, row: Row) -> Form:
        async def steer(given: Json, key: str) -> None:
            turn = await self._call(row, "agent.send", repeat=True, key=key, when="now", **given)
            self.say(wording.steering(turn, row.agent | {"name": row.name}))

        effect = "An engine that cannot be steered has its turn cancelled."
        words = [(f"Send to {row.name} now", "bold"), (effect, "dim")]
        return self._form(words, "send now", [Field("prompt")], steer)

    def queue(self, row: Row) -> QueueDialog:
        def latest() -> Row:
            return self.view.records.rows.get(row.key, row)

        return QueueDialog(latest, partial(self._call, row))

    def approve(self, row: Row) -> None:
        self.run(self._reply(row, "Allowed", allow=True))

    def always(self, row: Row) -> Confirm:
        assert row.request
        rules = row.request.get("rules")
        effect = wording.offer(rules) if rules else "It will not ask again."
        return Confirm(
            f"Always allow this for {row.name}?",
            f"{row.request['title']}\n{effect}",
            lambda: self.run(self._reply(row, "Always allowed", allow=True, always=rules or True)),
        )

    def deny(self, row: Row) -> Form:
        assert row.request
        return self._form(
            [(f"Deny {row.name}: {row.request['title']}", "bold")],
            "deny",
            [Field("why", "for the model, if you like")],
            lambda given, _: self._reply(row, "Denied", allow=False, text=given["why"] or None),
        )

    def answer(self, row: Row) -> Form:
        assert row.request
        hint = "your words" + ", or an option's number" * bool(row.request["options"])
        return self._form(
            panels.request_text(row.request),
            "answer",
            [Field("answer", hint)],
            lambda given, _: self._reply(row, "Answered", text=given["answer"]),
        )

    def request(self, row: Row, *, always: bool = False) -> Pager:
        assert row.request
        can_approve = row.request["kind"] == "approval" and not row.agent["terminal"]
        offer: Offer | None = ("y", "approve", lambda: self.approve(row)) if can_approve else None
        if always:
            offer = ("Y", "always", lambda: self.show(self.always(row)))
        return Pager(f"{row.name} · {row.request['id']}", panels.request_text(row.request), offer)

    def cancel(self, row: Row) -> Confirm:
        async def cancel() -> None:
            if turn := row.agent.get("current_turn"):
                await self._cancel_turn(row, turn)
            else:
                await self._cancel_background(row)

        effect = "What it has done so far stays, and so does its conversation."
        return Confirm(f"Cancel the turn of {row.name}?", effect, lambda: self.run(cancel()))

    def stop(self, row: Row) -> Confirm:
        async def stop() -> None:
            self.say(f"Stopping {row.name}…")
            await self._call(row, "agent.stop", repeat=True)
            self.say(f"Stopped {row.name}.")

        effect = "Its unfinished turns are cancelled, and all that it started is ended."
        return Confirm(f"Stop {row.name}?", effect, lambda: self.run(stop()))

    def resume(self, row: Row) -> None:
        async def resume() -> None:
            await self._call(row, "agent.resume")
            self.say(f"Asked {row.name} to start.")

        self.run(resume())

    def remove(self, row: Row) -> Confirm:
        is_busy = row.agent["phase"] in BUSY

        async def remove() -> None:
            self.say(f"Removing {row.name}…")
            removed = await self._call(row, "agent.remove", force=is_busy)
            self.say(said := worktree.removal(row.name, removed))
            self.saved_work_notes += [said] if "\n" in said else []

        effect = "Its transcript is deleted for good."
        return Confirm(
            f"Remove {row.name}?", effect + self._losses(row), lambda: self.run(remove())
        )

    def archive(self, row: Row) -> Confirm:
        is_busy = row.agent["phase"] in BUSY

        async def archive() -> None:
            self.say(f"Archiving {row.name}…")
            done = await self._call(row, "agent.archive", repeat=True, force=is_busy)
            self.say(said := worktree.removal(row.name, done, "Archived"))
            self.saved_work_notes += [said] if "\n" in said else []

        effect = "It leaves this list. Its transcript stays in `swarm logs`, and it can be forked."
        return Confirm(
            f"Archive {row.name}?", effect + self._losses(row), lambda: self.run(archive())
        )

    def undo(self, row: Row) -> Confirm:
        async def undo() -> None:
            if (await self._call(row, "agent.get", repeat=True))["turn"] != row.agent["turn"]:
                return self.say(f"Nothing was undone: {row.name} has had another turn.", "yellow")
            self.say(f"Undoing the last turn of {row.name}…")
            done = await self._call(row, "agent.undo", repeat=True, key=os.urandom(16).hex())
            said = timeline.undone(done, row.name).split("\n")
            return self.say(" ".join([said[0], *done["warnings"], said[-1]]))

        effect = "The model forgets it. It has no worktree, so no file is touched."
        if row.agent["branch"]:
            effect = "The model forgets it, and the files go back. You can come back afterwards."
        return Confirm(f"Undo the last turn of {row.name}?", effect, lambda: self.run(undo()))

    def fork(self, row: Row) -> Form:
        async def fork(given: Json, key: str) -> None:
            params = {name: value or None for name, value in given.items()}
            agent = await self._call(row, "agent.fork", repeat=True, key=key, **params)
            self.view.chosen = Key(row.key.host, agent["id"])
            self.view.narrow("", self.view.scope)
            name = on_host(row.key.host, agent["name"])
            self.say(f"Forked {row.name} as {name}. {timeline.MEMORIES[agent['memory']]}")

        fields = [
            Field("prompt", "what the fork is to do, if you like"),
            Field("turn", "its latest work, or a turn such as t2"),
            Field("engine", row.agent["engine"]),
            Field("name", "made from the source's"),
        ]
        return self._form([(f"Fork {row.name}", "bold")], "fork", fields, fork)

    def _losses(self, row: Row) -> str:
        """Say what else goes when an agent is removed or archived."""
        said = ""
        if row.agent["phase"] in BUSY:
            said += " It has unfinished work, which is cancelled."
        if row.agent["branch"]:
            said += " Its worktree goes, once unmerged work is saved."
        jobs = (
            job for host, job in self.view.records.schedule() if Key(host, job["agent"]) == row.key
        )
        return said + "".join(f" The job {job['name']} will have no agent." for job in jobs)

    def diff(self, row: Row) -> None:
        async def diff() -> None:
            changes = await self._call(row, "agent.diff", repeat=True)
            omissions = wording.omissions(changes)
            if not (changes["files_changed"] or omissions):
                return self.say(f"{row.name} has no changes that its base lacks.")
            page = list(patches.coloured((changes["patch"] or "").removesuffix("\n").split("\n")))
            if changes["next"]:
                page.append((f"… `swarm diff {row.name}` has the rest.", "yellow"))
            page += [(omission, "yellow") for omission in omissions]
            title = wording.joined(row.name, row.agent["branch"], wording.change_size(changes))
            seen = {"tree": changes["tree"]} if changes.get("tree") else {}
            self.show(
                Pager(title, page, ("m", "merge", lambda: self.show(self.merge(row, **seen))))
            )
            return None

        self.run(diff())

    def merge(self, row: Row, **seen: str) -> Confirm:
        """Given the `tree` of a diff that was read, the daemon merges those files or nothing."""

        def options() -> None:
            async def merge(given: Json, _: str) -> None:
                # A host's daemon may be too old to know `force`, so it is sent only if chosen.
                chosen = {name: True for name in ("squash", "force") if given[name] == "yes"}
                await self._merge(row, check=given["check"] or None, **chosen, **seen)

            check = Field("check", "a command that must pass on the merged result, if you like")
            words = [(question, "bold"), (effect, "")]
            choices = Choice("squash", "no", "yes"), Choice("force", "no", "yes")
            self.show(self._form(words, "merge", [check, *choices], merge))

        async def merge_or_ask_again() -> None:
            try:
                await self._merge(row, **seen)
            except SwarmError as error:
                if error.code != Code.WORK_INCOMPLETE:
                    raise
                self.say(why := error.message.partition("\n")[0], "yellow")
                anyway = f"{question.removesuffix('?')} anyway?"
                self.show(
                    Confirm(anyway, why, lambda: self.run(self._merge(row, force=True, **seen)))
                )

        question = f"Merge {on_host(row.key.host, row.agent['branch'])}?"
        effect = f"All its changes go into the branch that it began on, in {row.project}."
        other = ("o", "with a check, or squashed", options)
        return Confirm(question, effect, lambda: self.run(merge_or_ask_again()), other)

    async def _merge(self, row: Row, **options: Any) -> None:
        self.say(f"Merging {row.name}…")
        env = None if row.key.host else dict(self.origin.env)
        try:
            merged = await self._call(row, "agent.merge", env=env, **options)
        finally:
            self.view.note = None
        self.say(worktree.outcome(row.name, merged))

    async def _cancel_turn(self, row: Row, turn_id: str) -> None:
        which = f"{turn_id} of {row.name}"
        self.say(f"Cancelling {which}…")
        await self._call(row, "agent.cancel", repeat=True, turn=turn_id)
        turn = await self._call(row, "turn.get", repeat=True, turn=turn_id)
        if turn["status"] == "cancelled":
            self.say(f"Cancelled {which}.")
        else:
            self.say(f"Nothing was cancelled: {which} had ended, {turn['status']}.", "yellow")

    async def _cancel_background(self, row: Row) -> None:
        """Work that outlasts its turn has no name to cancel it by."""
        if (await self._call(row, "agent.get"))["turn"] != row.agent["turn"]:
            self.say(f"Nothing was cancelled: {row.name} has gone on to another turn.", "yellow")
        else:
            after = await self._call(row, "agent.cancel")
            self.say(f"{row.name} is now {Row(row.key, after).status}.")

    async def _reply(self, row: Row, done: str, **given: Any) -> None:
        assert row.request
        after = await self._call(row, "agent.answer", request=row.request["id"], **given)
        if not after["requests"]:
            self.view.move_on_from(row.key, time.monotonic())
        self.say(f"{done} {row.request['id']} for {row.name}: {row.request['title']}")

    async def _call(self, row: Row, method: str, *, repeat: bool = False, **params: Any) -> Json:
        try:
            host, agent = row.key
            return await self.session.call(host, method, repeat=repeat, agent=agent, **params)
        except SwarmError as error:
            if error.code != Code.CONNECTION_LOST or row.key.host:  # A host's says so itself.
                raise
            raise SwarmError(error.code, f"{error} It may have been done first.") from None

    def _form(
        self, words: Sequence[Span], verb: str, fields: Sequence[Field | Choice], submit: Submit
    ) -> Form:
        return Form(words, verb, fields, submit, self.run)

    def _folder(self, typed: str) -> str:
        if typed == "~" or typed.startswith("~/"):
            typed = self.origin.env.get("HOME", "~") + typed[1:]
        return os.path.realpath(os.path.join(self.origin.cwd, typed))
