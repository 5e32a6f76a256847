// Which node to try next, and whether the token may go there.

import { type RaftcastError, Unavailable, ValidationError } from "./errors.js";
import type { StatusResponse } from "./rpcs.js";
import { ignore } from "./waiting.js";

const LOOPBACK = /^(127(\.\d+){3}|localhost|\[::1\])$/;
const ADVERTISED = 8; // Each may take seconds to fail, so of many relays it tries only some.
const FULL_MS = 30_000;

/** As an http: or https: address that ends with a slash. */
function parseEndpoint(given: string | URL): string {
  const text = String(given).trim().replace(/^ws/i, "http");
  const url = /^https?:\/\//i.test(text) && URL.canParse(text) ? new URL(text) : undefined;
  if (!url || url.username || url.password || url.search || url.hash) {
    throw new ValidationError(
      "an endpoint is the address of a node's HTTP port, such as ws://127.0.0.1:7411",
    );
  }
  return url.href.replace(/\/*$/, "/");
}

/** The user's endpoints, in order, and then those that the cluster advertises. */
export class Endpoints {
  #given: string[];
  #discover: boolean;
  #advertised: string[] = [];
  #epoch = ""; // That of the cluster which advertised them.
  #failures = new Map<string, string>();
  #leftFullAt: number[] = [];

  constructor(given: string | URL | readonly (string | URL)[], discover: boolean) {
    this.#given = [given].flat().map(parseEndpoint);
    this.#discover = discover;
    if (!this.#given.length) throw new ValidationError("at least one endpoint is needed");
  }

  /** The endpoints of one round, each once, ending with `after`. */
  inOrder(after = ""): string[] {
    const known = [...new Set([...this.#given, ...this.#advertised])];
    const start = known.indexOf(after) + 1;
    return [...known.slice(start), ...known.slice(0, start)];
  }

  learn(source: string, { epoch, nodes }: StatusResponse): void {
    if (!this.#discover) return;
    const from = new URL(source);
    const urls = nodes
      .map(({ httpAddress }) => `${from.protocol}//${httpAddress}`)
      .filter((text) => URL.canParse(text))
      .map((text) => new URL(text));
    // Through a proxy, the nodes' own addresses are seldom reachable, or meant to be used.
    if (from.pathname !== "/" || !urls.some((url) => url.port === from.port)) return;
    // Seen from another machine, a node's loopback is the host that was reached.
    for (const url of urls) if (LOOPBACK.test(url.hostname)) url.hostname = from.hostname;
    const found = urls.map((url) => `${url.origin}/`);
    // A node that has just started may not have heard from all the others.
    const isPartial = epoch === this.#epoch && urls.length < nodes.length;
    const all = new Set([...found, ...(isPartial ? this.#advertised : [])]);
    this.#advertised = [...all].slice(0, ADVERTISED);
    this.#epoch = epoch;
  }

  /** Seen from here, an advertised address such as 127.0.0.1:7412 may be another cluster's. */
  checkEpoch(endpoint: string, epoch: string | null): void {
    if (!this.#given.includes(endpoint) && epoch !== this.#epoch) {
      throw new Unavailable("it belongs to another cluster");
    }
  }

  /** The same, before the token is sent there. */
  async probe(endpoint: string, signal: AbortSignal): Promise<void> {
    if (this.#given.includes(endpoint)) return;
    const response = await fetch(`${endpoint}readyz`, { signal, redirect: "error" }).catch(() => {
      throw new Unavailable("it cannot be reached");
    });
    response.body?.cancel().catch(ignore);
    this.checkEpoch(endpoint, response.headers.get("Raftcast-Epoch"));
  }

  /** Until as many have been left lately as there are others. The refusal then stands. */
  mayLeaveFullNode(): boolean {
    const now = performance.now();
    this.#leftFullAt = this.#leftFullAt.filter((at) => now - at < FULL_MS);
    return this.#leftFullAt.length < this.inOrder().length - 1 && this.#leftFullAt.push(now) > 0;
  }

  onConnected(): void {
    this.#failures.clear();
  }

  onFailure(endpoint: string, error: RaftcastError): void {
    this.#failures.set(endpoint, error.message);
  }

  explainFailures(): string {
    return [...this.#failures].map(([each, why]) => `${new URL(each).host}: ${why}`).join("; ");
  }
}
