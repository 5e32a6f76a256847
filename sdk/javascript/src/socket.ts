// One WebSocket to one node: its hello, its calls, and whether the node still answers.

import {
  asRaftcastError,
  errorFromCode,
  LimitExceeded,
  RaftcastError,
  Unauthenticated,
  Unavailable,
} from "./errors.js";
import { parse, stringify } from "./json.js";
import { Moment } from "./waiting.js";
import { openWebSocket } from "./web-socket.js";

export interface Route {
  /** `size` is that of its frame. */
  onResult(result: any, size: number): void;
  /** The node has ended it, with an error or after a stream's last result. */
  onEnd(error?: RaftcastError): void;
}

export interface SocketOwner {
  readonly token: string | undefined;
  readonly rawNumbers: boolean;
  onWelcome(socket: Socket): void;
  onEnd(socket: Socket, error: RaftcastError): void;
  mayLeaveFullNode(): boolean;
  report(error: RaftcastError): void;
}

const MAX_PARAMS_BYTES = 2 * 1024 * 1024 - 256; // A larger frame would close the socket.
const TICK_MS = 1000;
const SILENCE_MS = 4000;
const SLOWEST_BYTES_PER_MS = 25; // A ping waits behind what is being sent, at 200 kbit/s.
const HELLO_MS = 10_000;
const PING_ID = 0;
const NO_CALLS = "there is no frame of type 'call'"; // From a node of the first release.

export function encodeParams(params: object): string {
  const text = stringify(params);
  const mayBeTooLarge = text.length > MAX_PARAMS_BYTES / 3;
  if (mayBeTooLarge && new TextEncoder().encode(text).length > MAX_PARAMS_BYTES) {
    throw new LimitExceeded("a request is limited to 2 MiB as JSON");
  }
  return text;
}

export class Socket {
  epoch = "";
  identity = "";
  /** It has been welcomed, and has not ended. */
  isOpen = false;
  wasSilent = false;
  /** Of calls that have had no answer. */
  unansweredBytes = 0;
  #owner: SocketOwner;
  #socket: WebSocket;
  #drop: () => void;
  #routes = new Map<number, { route: Route; isStream: boolean; size: number }>();
  #lastId = PING_ID;
  #hasEnded = false;
  #started = new Moment();
  #heardAt = performance.now();
  #asked: { at: Moment; ticks: number } | undefined = { at: new Moment(), ticks: 0 };
  #patienceMs: number;
  #keepaliveMs = 30_000;
  #ticker: ReturnType<typeof setInterval>;

  /** Each earlier silence doubles the patience, since a large frame on a slow link looks alike. */
  constructor(
    readonly endpoint: string,
    owner: SocketOwner,
    earlierSilences: number,
  ) {
    this.#owner = owner;
    this.#patienceMs = SILENCE_MS * 2 ** earlierSilences;
    // Without either flag the node would acknowledge mail that nobody has read.
    const flags = { manualAck: true, skipBacklog: true };
    const hello = stringify({ type: "hello", token: owner.token, ...flags });
    [this.#socket, this.#drop] = openWebSocket(`${endpoint.replace(/^http/, "ws")}ws`);
    const socket = this.#socket;
    socket.onopen = () => socket.send(hello);
    socket.onmessage = ({ data }) => {
      try {
        this.#receive(data);
      } catch (error) {
        this.end(asRaftcastError(error));
      }
    };
    socket.onerror = socket.onclose = () =>
      this.end(new Unavailable(this.isOpen ? "the connection was lost" : "it cannot be reached"));
    this.#ticker = setInterval(() => this.#tick(), TICK_MS);
  }

  /** Return an id, for `cancel`. The route hears nothing once the socket has ended. */
  call(method: string, params: string, isStream: boolean, route: Route): number {
    const id = ++this.#lastId;
    this.#routes.set(id, { route, isStream, size: params.length });
    this.unansweredBytes += params.length;
    this.#send(`{"type":"call","id":${id},"method":${JSON.stringify(method)},"params":${params}}`);
    return id;
  }

  cancel(id: number): void {
    const open = this.#routes.get(id);
    if (!open) return;
    this.unansweredBytes -= open.size;
    this.#routes.delete(id);
    this.#send(`{"type":"cancel","id":${id}}`);
  }

  end(error: RaftcastError): void {
    if (this.#hasEnded) return;
    this.#hasEnded = true;
    this.isOpen = false;
    this.#routes.clear();
    clearInterval(this.#ticker);
    this.#drop();
    this.#owner.onEnd(this, error);
  }

  #send(text: string): void {
    if (this.#socket.readyState === WebSocket.OPEN) this.#socket.send(text);
  }

  #receive(text: string): void {
    this.#heardAt = performance.now();
    this.#asked = undefined;
    const frame = parse(text, this.#owner.rawNumbers);
    if (frame.type === "welcome") {
      this.epoch = frame.epoch;
      this.identity = frame.identity.id;
      this.#keepaliveMs = frame.keepaliveMs;
      this.isOpen = true;
      this.#owner.onWelcome(this);
    } else if (frame.type === "auth_error") {
      const wasFrozen = !this.isOpen && this.#started.ageMs >= HELLO_MS;
      throw new (wasFrozen ? Unavailable : Unauthenticated)(frame.reason);
    } else if (frame.type === "error") {
      const error = errorFromCode(frame.code, frame.reason);
      if (error instanceof Unavailable || !this.isOpen) throw error;
      if (frame.reason === NO_CALLS) throw new Unavailable("it must be upgraded for this client");
      if (frame.tryAnotherNode && this.#owner.mayLeaveFullNode())
        throw new Unavailable(frame.reason);
      if (frame.id === undefined) this.#owner.report(error);
      else this.#routeOf(frame.id, true)?.onEnd(error);
    } else if (frame.type === "result") {
      this.#routeOf(frame.id, false)?.onResult(frame.result, text.length);
    } else if (frame.type === "end") {
      this.#routeOf(frame.id, true)?.onEnd();
    }
  }

  #routeOf(id: number, isLast: boolean): Route | undefined {
    const open = this.#routes.get(id);
    if (!open) return undefined;
    this.unansweredBytes -= open.size;
    open.size = 0;
    if (isLast || !open.isStream) this.#routes.delete(id);
    return open.route;
  }

  /** A tick may come late, with frames unread behind it. So only a second one can be the verdict. */
  #tick(): void {
    if (!this.#asked) {
      if (performance.now() - this.#heardAt < SILENCE_MS) return;
      this.#asked = { at: new Moment(), ticks: 0 };
      this.#send(`{"type":"ping","id":${PING_ID}}`);
      return;
    }
    const patienceMs = this.#patienceMs + this.unansweredBytes / SLOWEST_BYTES_PER_MS;
    const mostMs = Math.max(2 * this.#keepaliveMs, SILENCE_MS);
    if (++this.#asked.ticks > 1 && this.#asked.at.ageMs >= Math.min(patienceMs, mostMs)) {
      this.wasSilent = this.isOpen;
      this.end(new Unavailable("it does not answer"));
    }
  }
}
