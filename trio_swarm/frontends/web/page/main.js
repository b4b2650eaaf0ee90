// Signing in, the address bar, and which parts are on the screen.

import { AgentView } from "./agent.js";
import { fill, h, paced } from "./dom.js";
import { Link } from "./link.js";
import { AgentList } from "./list.js";
import { Outbox } from "./outbox.js";
import { Roster } from "./roster.js";
import { browserStore, tabStore } from "./storage.js";
import { command, needsPerson } from "./wording.js";

const AGES_MS = 30_000;
const TOKEN = /(?:^|token=)([\w-]{32,})(?:&|$)/;

const $ = (selector) => document.querySelector(selector);
const fragment = () => new URLSearchParams(location.hash.slice(1));

const link = new Link();
const roster = new Roster(link);
const outbox = new Outbox(link);
const list = new AgentList($("#agents"));
const drawSoon = paced(draw);
let token = null;
let view = null;
let viewNamedAs = null;

function signIn(offered, problem = "") {
  token = offered?.match(TOKEN)?.[1] ?? null;
  fill($("#sign-in-problem"), offered && !token ? "That is not a whole link or token." : problem);
  link.use(token);
  drawSoon();
}

/** The token leaves the address bar, where it would be seen, shared and bookmarked. */
function takeTokenFromAddress() {
  const rest = fragment();
  const offered = rest.get("token");
  if (offered === null) return null;
  rest.delete("token");
  history.replaceState(null, "", location.pathname + `#${rest}`.replace(/#$/, ""));
  return offered;
}

function draw() {
  const wanted = fragment().get("agent");
  const agents = [...roster.agents.values()];
  // An agent that was named in the address stays on the screen when it is renamed.
  const chosen = roster.find(wanted) ?? (viewNamedAs === wanted && roster.agents.get(view?.id));
  $("#sign-in").hidden = Boolean(token);
  $("#app").hidden = !token;
  $("#app").classList.toggle("reading", wanted !== null);
  $("#app").classList.toggle("stale", !link.isUp);
  $("#connection").hidden = !token || link.isUp;
  fill($("#connection"), link.trouble ? `${link.trouble} Reconnecting…` : "Connecting…");
  fill($("#host"), roster.host);
  fill($("#first-run"), command('run "Fix the failing test"'));
  fill($("#problems"), roster.problems.map(drawProblem));
  $("#no-agents").hidden = !roster.isKnown || agents.length > 0;
  list.show(agents, chosen);
  drawMain(wanted, chosen);
  view?.update(chosen, agents.filter((agent) => agent !== chosen && needsPerson(agent)).length);
}

const drawProblem = ({ agent, detail }) => h("p.notice", agent && `${agent}: `, detail);

function drawMain(wanted, chosen) {
  if (!chosen || chosen.id !== view?.id) {
    view?.close();
    view = chosen ? new AgentView(link, outbox, chosen) : null;
    fill($("main"), view?.element ?? drawNobody(wanted));
  }
  viewNamedAs = wanted;
}

function drawNobody(wanted) {
  if (!roster.isKnown || (!roster.agents.size && wanted === null)) return null;
  if (wanted === null) return h("p.empty", "Choose an agent.");
  return h("p.empty", `There is no agent ${wanted}. `, h("a", { href: "#" }, "Show all"));
}

/** Not left to `draw`: a tab in the background gets no frames, and its title is all that shows. */
function showCountInTitle() {
  const waiting = [...roster.agents.values()].filter(needsPerson).length;
  document.title = `${waiting ? `(${waiting}) ` : ""}swarm · ${roster.host}`;
}

link.addEventListener("up", () => {
  browserStore.set("token", token); // Only now, so that a wrong link cannot sign anyone out.
  drawSoon();
});
link.addEventListener("down", drawSoon);
link.addEventListener("refused", () => {
  if (browserStore.get("token") === token) browserStore.set("token", null);
  signIn(browserStore.get("token"), "That token is wrong, or has been replaced.");
});
roster.addEventListener("change", drawSoon);
roster.addEventListener("change", showCountInTitle);
outbox.addEventListener("change", drawSoon);
setInterval(drawSoon, AGES_MS);

window.addEventListener("hashchange", () => {
  const offered = takeTokenFromAddress();
  if (offered?.match(TOKEN)) signIn(offered);
  drawSoon();
});
$("#sign-in").onsubmit = (event) => {
  event.preventDefault();
  signIn($("#pasted").value.trim());
  $("#pasted").value = "";
};
$("#sign-out").onclick = () => {
  if (!confirm("Sign out? You will need the link to come back.")) return;
  link.use(null);
  browserStore.set("token", null);
  tabStore.set("drafts", null);
  location.reload();
};

const offered = takeTokenFromAddress();
signIn(offered?.match(TOKEN) ? offered : (browserStore.get("token") ?? offered));
