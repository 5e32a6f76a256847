// The client's one socket to the cluster, which moves to another node when it fails.
// Calls and subscriptions outlive a socket. Each is a Listener, and resends on every new one.

import { Endpoints } from "./endpoints.js";
import {
  asRaftcastError,
  describe,
  errorFromCode,
  InternalError,
  type RaftcastError,
  Unavailable,
} from "./errors.js";
import { parse } from "./json.js";
import type { StatusResponse } from "./rpcs.js";
import { Socket } from "./socket.js";
import {
  backoffMs,
  type CallOptions,
  checkNumber,
  checkSignal,
  Condition,
  ignore,
  type Limit,
  refuseOthers,
  SHORTEST_BACKOFF_MS,
  within,
} from "./waiting.js";

export interface ClientOptions {
  /** Without authentication, the name to claim. */
  token?: string;
  /** How long each call tries for, retries included. By default, 30 s. */
  timeoutMs?: number;
  /** Whether to use the other nodes that the cluster advertises. By default, it does. */
  discover?: boolean;
  /** Hears what no call can throw, such as a `Gap` or a lost lock. By default, `console.warn`. */
  onError?: (error: RaftcastError) => unknown;
  /** Give a number as `JSON.rawJSON` if JavaScript might write it differently, as it does 1.0. */
  rawNumbers?: boolean;
}

export interface Listener {
  /** A new socket knows nothing of earlier requests. */
  onConnected(): void;
  /** Called on an error that no retry can fix. */
  fail(error: RaftcastError): void;
}

const DEFAULT_TIMEOUT_MS = 30_000;
const MAX_RETRY_MS = 5 * 60_000; // So that the last retry still finds its idempotency key.
const PROBE_MS = 4000;
const STABLE_MS = 1000; // A socket that lasts this long resets the backoff.
const DISCOVERY_MS = 60_000; // A socket that lasts this long also resets the patience.
const MAX_SILENCES = 4;

export class Link {
  /** Set while connected. */
  socket: Socket | undefined;
  /** These two are from the latest socket. */
  epoch = "";
  identity = "";
  readonly timeoutMs: number;
  #options: ClientOptions;
  #endpoints: Endpoints;
  #listeners = new Set<Listener>();
  #lastGood = "";
  #current: Socket | undefined; // It may not have been welcomed yet.
  #silences = 0;
  #isRunning = false;
  #hasNewWork = false;
  #changed = new Condition();
  #closing = new AbortController();

  constructor(endpoints: string | URL | readonly (string | URL)[], options: ClientOptions) {
    const { token, timeoutMs, discover, onError, rawNumbers, ...others } = options;
    refuseOthers(others);
    this.#options = { token, discover, onError, rawNumbers };
    this.#endpoints = new Endpoints(endpoints, discover ?? true);
    this.timeoutMs = timeoutMs ?? DEFAULT_TIMEOUT_MS;
    this.deadline({});
  }

  get isClosed(): boolean {
    return this.#closing.signal.aborted;
  }

  /** The limit of a whole call, across all of its pages and retries. */
  deadline(options: CallOptions, mostMs = MAX_RETRY_MS): Limit {
    const { signal, timeoutMs = this.timeoutMs, ...others } = options;
    refuseOthers(others);
    const endsAt = performance.now() + checkNumber("timeoutMs", timeoutMs, 1, mostMs);
    checkSignal(signal);
    return {
      signal,
      get ms() {
        return endsAt - performance.now();
      },
      timedOut: () => this.timedOut(timeoutMs),
    };
  }

  timedOut(ms: number): Unavailable {
    const causes = this.#endpoints.explainFailures() || "the node has not answered";
    return new Unavailable(`no answer from the cluster in ${Math.round(ms)} ms (${causes})`);
  }

  attach(listener: Listener): void {
    if (this.isClosed) throw new Unavailable("the client is closed");
    this.#listeners.add(listener);
    if (!this.#isRunning) void this.#run();
    this.wake();
  }

  detach(listener: Listener): void {
    this.#listeners.delete(listener);
  }

  /** Cut a backoff short, since the cluster may be back. */
  wake(): void {
    this.#hasNewWork = true;
    this.#changed.notify();
  }

  /** The user's code runs in a task of its own, so that nothing it does can disturb the caller. */
  report(error: RaftcastError): void {
    Promise.resolve(error)
      .then(this.#options.onError ?? ((each) => console.warn(`raftcast: ${each.message}`)))
      .catch((thrown) => console.error(`raftcast: ${error.message}; onError threw`, thrown));
  }

  /** From the node in use. */
  learn(status: StatusResponse): StatusResponse {
    if (this.socket) this.#endpoints.learn(this.socket.endpoint, status);
    return status;
  }

  /** A node without a quorum refuses a socket, but still tells what it sees over HTTP. */
  async statusWithoutQuorum(signal: AbortSignal): Promise<StatusResponse> {
    const { token } = this.#options;
    const headers = token ? { Authorization: `Bearer ${encodeURIComponent(token)}` } : undefined;
    signal = AbortSignal.any([signal, this.#closing.signal]);
    const ask = async (endpoint: string) => {
      await this.#endpoints.probe(endpoint, signal);
      const response = await fetch(`${endpoint}v1/status`, { headers, signal, redirect: "error" });
      const body = parse(await response.text());
      if (!response.ok) throw errorFromCode(body.code, body.reason);
      return body as StatusResponse;
    };
    return Promise.any(this.#endpoints.inOrder().map(ask));
  }

  close(): void {
    const error = new Unavailable("the client was closed");
    this.#closing.abort();
    this.#failAll(error);
    this.#current?.end(error);
    this.#changed.notify();
  }

  async #run(): Promise<void> {
    this.#isRunning = true;
    const online = () => this.wake();
    globalThis.addEventListener?.("online", online);
    let refusal: RaftcastError | undefined;
    try {
      await this.#keepConnected();
    } catch (error) {
      refusal = asRaftcastError(error); // Such as a bad token: another node would say the same.
    }
    globalThis.removeEventListener?.("online", online);
    this.#isRunning = false;
    if (refusal) this.#failAll(refusal);
  }

  async #keepConnected(): Promise<void> {
    for (let failedRounds = 0; !this.isClosed; ) {
      let wasStable = false;
      for (const endpoint of this.#endpoints.inOrder(this.#lastGood)) {
        if (this.isClosed) return;
        if ((wasStable = (await this.#use(endpoint)) >= STABLE_MS)) break;
      }
      if (wasStable || this.isClosed) {
        failedRounds = 0;
        continue;
      }
      // A single failed round may be only an election.
      if (failedRounds === 1) {
        const causes = this.#endpoints.explainFailures();
        this.report(new Unavailable(`no node is available; still trying (${causes})`));
      }
      const restMs = backoffMs(failedRounds++) - SHORTEST_BACKOFF_MS;
      this.#hasNewWork = false;
      await this.#changed.until(() => this.isClosed, { ms: SHORTEST_BACKOFF_MS }).catch(ignore);
      await this.#changed
        .until(() => this.isClosed || this.#hasNewWork, { ms: restMs })
        .catch(ignore);
    }
  }

  /** Use that node until it fails. Return for how long it was connected. */
  async #use(endpoint: string): Promise<number> {
    let connectedAt: number | undefined;
    let discovery: ReturnType<typeof setInterval> | undefined;
    try {
      await this.#probe(endpoint);
      if (this.isClosed) return 0;
      await this.#carry(endpoint, (socket) => {
        this.#endpoints.checkEpoch(endpoint, socket.epoch);
        connectedAt = performance.now();
        discovery = setInterval(() => {
          this.#silences = 0;
          this.#discover(socket);
        }, DISCOVERY_MS);
        this.#adopt(socket);
      });
    } catch (thrown) {
      // A browser throws its own errors, as for a ws: address on an https: page.
      const error = thrown instanceof DOMException ? new Unavailable(describe(thrown)) : thrown;
      if (!(error instanceof Unavailable || error instanceof InternalError)) throw error;
      this.#endpoints.onFailure(endpoint, error);
    } finally {
      clearInterval(discovery);
    }
    return connectedAt === undefined ? 0 : performance.now() - connectedAt;
  }

  async #probe(endpoint: string): Promise<void> {
    const [over, timedOut] = [new AbortController(), () => new Unavailable("it does not answer")];
    const limit = { signal: this.#closing.signal, ms: PROBE_MS, timedOut };
    await within(limit, this.#endpoints.probe(endpoint, over.signal)).finally(() => over.abort());
  }

  /** Run one socket, and reject with what ends it. */
  #carry(endpoint: string, onWelcome: (socket: Socket) => void): Promise<never> {
    return new Promise((_, reject) => {
      const owner = {
        token: this.#options.token,
        rawNumbers: this.#options.rawNumbers ?? false,
        onWelcome,
        onEnd: (socket: Socket, error: RaftcastError) => {
          this.socket = this.#current = undefined;
          if (socket.wasSilent) this.#silences = Math.min(this.#silences + 1, MAX_SILENCES);
          reject(error);
        },
        mayLeaveFullNode: () => this.#endpoints.mayLeaveFullNode(),
        report: (error: RaftcastError) => this.report(error),
      };
      this.#current = new Socket(endpoint, owner, this.#silences);
    });
  }

  #adopt(socket: Socket): void {
    this.socket = socket;
    this.#lastGood = socket.endpoint;
    ({ epoch: this.epoch, identity: this.identity } = socket);
    this.#endpoints.onConnected();
    this.#discover(socket);
    for (const listener of [...this.#listeners]) listener.onConnected();
  }

  #discover(socket: Socket): void {
    if (this.#options.discover === false) return;
    socket.call("Status", "{}", false, {
      onResult: (status) => this.learn(status),
      onEnd: ignore,
    });
  }

  #failAll(error: RaftcastError): void {
    const listeners = [...this.#listeners];
    this.#listeners.clear();
    for (const listener of listeners) listener.fail(error);
  }
}
