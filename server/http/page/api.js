// Reads from one node, and moves to another when that one fails.

const TIMEOUT_MS = 10_000;
const STATUS_TIMEOUT_MS = 2000;
const LOOPBACK = /^(127\.|localhost$|\[::1\]$)/;

export class Refusal extends Error {
  constructor({ code, reason }) {
    super(reason);
    this.code = code;
  }
}

// A double cannot hold every integer, so a number that would change keeps its text.
function keepDigits(_key, value, context) {
  const isAltered = typeof value === "number" && context && String(value) !== context.source;
  return isAltered ? JSON.rawJSON(context.source) : value;
}

export class Api {
  #base = new URL(".", location.href).href;
  #others = new Set([this.#base]);
  #epoch = "";
  #reads = new AbortController();

  constructor(token) {
    this.token = token;
  }

  /** `names` are the parts of the path after /v1. */
  get(names, query = {}) {
    const signal = AbortSignal.any([this.#reads.signal, AbortSignal.timeout(TIMEOUT_MS)]);
    return this.#fetch(this.#base, names, query, signal);
  }

  /** The view of a node that is ready, or else of the one in use. */
  async status() {
    let status, failure;
    try {
      status = await this.#status(this.#base);
      if (status.nodes.some((node) => node.id === status.node && node.ready)) return status;
    } catch (error) {
      if (error.code === "ERR_UNAUTHENTICATED") throw error;
      failure = error;
    }
    const other = await Promise.any([...this.#others].map((base) => this.#probe(base))).catch(() => null);
    if (!other && failure) throw failure;
    if (!other) return status;
    this.#base = other;
    this.#reads.abort();
    this.#reads = new AbortController();
    return this.#status(other);
  }

  async #status(base) {
    const status = await this.#fetch(base, ["status"], {}, AbortSignal.timeout(STATUS_TIMEOUT_MS));
    this.#epoch = status.epoch;
    for (const { httpAddress } of status.nodes.filter((node) => node.httpAddress)) {
      const url = new URL(`${location.protocol}//${httpAddress}/`);
      // Seen from another machine, a node's loopback is the host that served this page.
      if (LOOPBACK.test(url.hostname)) url.hostname = location.hostname;
      this.#others.add(url.href);
    }
    return status;
  }

  /** The token goes only to an address that has shown itself to be of this cluster. */
  async #probe(base) {
    const response = await fetch(`${base}readyz`, { signal: AbortSignal.timeout(STATUS_TIMEOUT_MS) });
    if (response.ok && response.headers.get("Raftcast-Epoch") === this.#epoch) return base;
    throw new Error(`${base} is not ready`);
  }

  async #fetch(base, names, query, signal) {
    const path = names.map(encodeURIComponent).join("/");
    const given = new URLSearchParams(Object.entries(query).filter(([, value]) => value));
    const headers = this.token ? { Authorization: `Bearer ${encodeURIComponent(this.token)}` } : {};
    const response = await fetch(`${base}v1/${path}?${given}`, { headers, signal });
    const body = JSON.parse(await response.text(), keepDigits);
    if (!response.ok) throw new Refusal(body);
    return body;
  }
}
