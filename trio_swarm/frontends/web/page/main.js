// Which screen the address asks for, and the list beside it.

import { AgentView } from "./agent.js";
import { DigestView } from "./digest.js";
import { fill, h, paced } from "./dom.js";
import { Link } from "./link.js";
import { AgentList } from "./list.js";
import { Outbox } from "./outbox.js";
import { Roster } from "./roster.js";
import { SignIn } from "./sign-in.js";
import { StartView } from "./start.js";
import { needsPerson } from "./wording.js";

const AGES_MS = 30_000;

const $ = (selector) => document.querySelector(selector);

const link = new Link();
const roster = new Roster(link);
const outbox = new Outbox(link);
const list = new AgentList($("#agents"), $("#no-agents"));
const drawSoon = paced(draw);
const signIn = new SignIn(link, drawSoon);

/** What `main` shows: its `id`, and a `view` with an `element`, `update` and `close`. */
let screen = { id: null };

function draw() {
  const address = new URLSearchParams(location.hash.slice(1));
  const wanted = address.get("agent");
  const agents = [...roster.agents.values()];
  const chosen = wanted === null ? null : roster.find(wanted);
  const id = ["new", "digest"].find((it) => address.has(it)) ?? chosen?.id ?? null;
  $("#sign-in").hidden = signIn.hasToken;
  $("#app").hidden = !signIn.hasToken;
  $("#app").classList.toggle("reading", id !== null || wanted !== null);
  $("#app").classList.toggle("stale", !link.isUp);
  $("#connection").hidden = !signIn.hasToken || link.isUp;
  fill($("#connection"), link.trouble ? `${link.trouble} Reconnecting…` : "Connecting…");
  fill($("#host"), roster.host);
  fill($("#problems"), roster.problems.map(drawProblem));
  if (roster.isKnown) list.show(agents, chosen, $("#filter").value);

  const left = screen.id;
  if (id !== left || id === null) {
    screen.view?.close();
    screen = { id, view: id && makeView(id, chosen) };
    fill($("main"), screen.view?.element ?? drawNobody(wanted));
  }
  const othersWaiting = agents.filter((it) => it !== chosen && needsPerson(it)).length;
  screen.view?.update({ agent: chosen, tab: address.get("tab"), othersWaiting });
  // A keyboard or a screen reader would otherwise be left on something that is gone.
  if (id !== left && id) screen.view.element.querySelector("h1").focus();
  else if (id !== left) list.focus(left);
}

function makeView(id, agent) {
  if (id === "new") return new StartView(link, outbox);
  return id === "digest" ? new DigestView(link) : new AgentView(link, outbox, agent);
}

const drawProblem = ({ agent, detail }) => h("p.notice", agent && `${agent}: `, detail);

function drawNobody(wanted) {
  if (wanted === null) return roster.agents.size > 0 && h("p.empty", "Choose an agent.");
  if (!roster.lacks(wanted)) return null;
  return h("p.empty", `There is no agent ${wanted}. `, h("a", { href: "#" }, "Show all"));
}

/** Not left to `draw`: a tab in the background gets no frames, and its title is all that shows. */
function showCountInTitle() {
  const waiting = [...roster.agents.values()].filter(needsPerson).length;
  document.title = `${waiting ? `(${waiting}) ` : ""}swarm · ${roster.host}`;
}

link.addEventListener("up", drawSoon);
link.addEventListener("down", drawSoon);
roster.addEventListener("change", drawSoon);
roster.addEventListener("change", showCountInTitle);
outbox.addEventListener("change", drawSoon);
window.addEventListener("hashchange", drawSoon);
$("#filter").oninput = drawSoon;
setInterval(drawSoon, AGES_MS);
