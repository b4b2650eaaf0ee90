// JSON-RPC over a WebSocket that keeps coming back. Subscriptions end with their connection, so
// whoever has one listens for "up" and makes it again.

// These three are the numbers of client/retry.py, which explains them.
const FIRST_PAUSE_MS = 100;
const LONGEST_PAUSE_MS = 3000;
const WORKED_MS = 1000;

const PING_MS = 20_000;
const PATIENCE_MS = 10_000;
const LONGEST_REQUEST = 16 * 1024 * 1024;
const DAEMON_LOST = 1012;
const NO_DAEMON = 1013;

class Refusal extends Error {
  constructor(code, message) {
    super(message);
    this.code = code;
  }

  /** The call may or may not have been carried out. */
  get isLost() {
    return this.code === "CONNECTION_LOST";
  }
}

/** With a key, a call can be made again and is carried out once. Plain HTTP has no `randomUUID`. */
export const newKey = () => `web-${crypto.getRandomValues(new Uint32Array(4)).join("-")}`;

// Half an emoji would make the whole request unreadable, and it would get no answer.
const wellFormed = (_, value) => (typeof value === "string" ? value.toWellFormed() : value);

const lost = () => new Refusal("CONNECTION_LOST", "The connection was lost.");

/** Fires "up", "down" (see `trouble`) and "refused", after which it needs another token. */
export class Link extends EventTarget {
  isUp = false;
  trouble = "";
  #token = null;
  #socket = null;
  #calls = new Map();
  #listeners = new Map();
  #lastId = 0;
  #pause = 0;
  #upSince = 0;
  #patience = PATIENCE_MS;
  #retry;
  #watchdog;

  constructor() {
    super();
    // A phone that slept or changed networks is left with a socket that only looks open.
    const check = () => document.hidden || this.#check();
    setInterval(check, PING_MS);
    document.addEventListener("visibilitychange", check);
    window.addEventListener("online", check);
  }

  /** With no token it disconnects. */
  use(token) {
    this.#token = token;
    this.#pause = 0;
    this.#connect();
  }

  call(method, params = {}) {
    return this.isUp ? this.#request(method, params) : Promise.reject(lost());
  }

  /** Resolves to the agents as of that instant, and a function that ends the subscription. */
  async subscribe(params, hear) {
    const { subscription, agents } = await this.call("events.subscribe", params);
    const listeners = this.#listeners.set(subscription, hear);
    const end = () => {
      // The next connection gives the same names to other subscriptions.
      if (listeners !== this.#listeners || !listeners.delete(subscription)) return;
      this.call("events.unsubscribe", { subscription }).catch(() => {});
    };
    return { agents, end };
  }

  #connect() {
    this.#hangUp();
    if (!this.#token) return;
    const address = new URL("rpc", location.href).href.replace(/^http/, "ws");
    const socket = new WebSocket(address, ["trio-swarm", `token.${this.#token}`]);
    this.#socket = socket;
    socket.onopen = () => this.#ping();
    socket.onmessage = ({ data }) => this.#receive(JSON.parse(data));
    socket.onclose = (closed) => this.#recover(closed);
    this.#expectAnswer();
  }

  #check() {
    if (this.isUp) this.#ping();
    else if (!this.#socket) this.#connect();
  }

  async #ping() {
    this.#expectAnswer();
    try {
      await this.#request("daemon.ping", {});
    } catch {
      return;
    }
    if (this.isUp) return;
    this.isUp = true;
    this.#upSince = performance.now();
    this.dispatchEvent(new Event("up"));
  }

  #expectAnswer() {
    this.#watchdog ??= setTimeout(() => {
      // On a slow network the answer may only be stuck behind a large page of events.
      if (this.isUp && this.#calls.size > 1) this.#patience *= 2;
      this.#recover({});
    }, this.#patience);
  }

  #request(method, params) {
    const id = ++this.#lastId;
    const text = JSON.stringify({ jsonrpc: "2.0", id, method, params }, wellFormed);
    if (new Blob([text]).size > LONGEST_REQUEST) {
      const cure = "Put the text in a file and name that instead.";
      return Promise.reject(new Refusal("TOO_LARGE", `That is over 16 MiB. ${cure}`));
    }
    this.#socket.send(text);
    return new Promise((resolve, reject) => this.#calls.set(id, { resolve, reject }));
  }

  #receive({ id, result, error, method, params }) {
    this.#callOffWatchdog();
    if (method === "event") this.#listeners.get(params.subscription)?.(params.event);
    const call = this.#calls.get(id);
    this.#calls.delete(id);
    if (error) call?.reject(new Refusal(error.data?.code, error.message));
    else call?.resolve(result);
  }

  #recover({ code, reason }) {
    const isFirstFailure = this.isUp || this.#pause === 0;
    if (this.isUp && performance.now() - this.#upSince >= WORKED_MS) this.#pause = 0;
    this.#pause = Math.min(2 * this.#pause || FIRST_PAUSE_MS, LONGEST_PAUSE_MS);
    this.#hangUp();
    this.#retry = setTimeout(() => this.#connect(), this.#pause);
    if (code === DAEMON_LOST || code === NO_DAEMON) return this.#report(reason);
    if (isFirstFailure) this.#report("The connection was lost.");
    this.#diagnose();
  }

  /** A browser does not say why a WebSocket was refused, but a plain request is told. */
  async #diagnose() {
    const token = this.#token;
    const response = await fetch("rpc", {
      method: "POST", // These two make every browser send its Origin.
      referrerPolicy: "origin",
      headers: { "Swarm-Token": token },
      signal: AbortSignal.timeout(PATIENCE_MS),
    }).catch(() => null);
    const objection = response?.status === 403 && (await response.text().catch(() => ""));
    if (this.isUp || token !== this.#token) return;
    if (response?.status === 401 && response.headers.get("WWW-Authenticate") === "Bearer") {
      this.use(null);
      this.dispatchEvent(new Event("refused"));
    } else if (response?.status === 426) {
      this.#report("The server answers, but its WebSocket does not.");
    } else {
      this.#report(objection || "The server does not answer.");
    }
  }

  #report(trouble) {
    this.trouble = trouble;
    this.dispatchEvent(new Event("down"));
  }

  #hangUp() {
    clearTimeout(this.#retry);
    this.#callOffWatchdog();
    if (this.#socket) {
      Object.assign(this.#socket, { onopen: null, onmessage: null, onclose: null }).close();
    }
    this.#socket = null;
    this.isUp = false;
    this.#listeners = new Map();
    for (const call of this.#calls.values()) call.reject(lost());
    this.#calls.clear();
  }

  #callOffWatchdog() {
    clearTimeout(this.#watchdog);
    this.#watchdog = null;
  }
}
