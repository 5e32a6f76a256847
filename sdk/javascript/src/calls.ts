// Calls that have one answer. Each is resent on every new socket, with the same key.

import {
  Aborted,
  errorFromCode,
  LimitExceeded,
  type RaftcastError,
  Unavailable,
} from "./errors.js";
import type { Link, Listener } from "./link.js";
import { type Calls, KEYED_CALLS } from "./rpcs.js";
import { encodeParams } from "./socket.js";
import { type Limit, waiting } from "./waiting.js";

export type RequestOf<M extends keyof Calls> = Calls[M]["request"];
export type ResponseOf<M extends keyof Calls> = Calls[M]["response"];

interface Call {
  method: string;
  params: string;
  /** Writes that share a lane are sent one at a time, so that a retry cannot reorder them. */
  lanes: string[];
  isAbandoned: boolean;
  resolve(result: any): void;
  reject(error: RaftcastError): void;
}

const MAX_CALLS = 100_000;
const MAX_WAITING_BYTES = 256 * 1024 * 1024;
// Beyond these, calls wait here, where a renewal or a ping can pass them.
const WINDOW_BYTES = 64 * 1024;
const WINDOW_CALLS = 512;

/** `crypto.randomUUID` is missing from a page that has no TLS. */
function randomText(bytes: number): string {
  const encoded = btoa(String.fromCharCode(...crypto.getRandomValues(new Uint8Array(bytes))));
  return encoded.replaceAll("+", "-").replaceAll("/", "_").replaceAll("=", "");
}

export const newKey = () => `js-${randomText(15)}`;

/** The request in a form that is safe to repeat, and its idempotency key. */
function repeatable(method: string, request: any): [object, string?] {
  if (method === "CreateToken") {
    return [{ ...request, secret: request.secret || `rct_${randomText(32)}` }];
  }
  if (method !== "Send" && !KEYED_CALLS.has(method)) return [request];
  const keyed = method === "Send" ? request.envelope : request;
  const idempotencyKey = keyed?.idempotencyKey || newKey();
  const withKey = { ...keyed, idempotencyKey };
  return [method === "Send" ? { ...request, envelope: withKey } : withKey, idempotencyKey];
}

function lanesOf(method: string, request: any): string[] {
  if (method === "Send") return [`room ${request.envelope?.roomId}`];
  if (!KEYED_CALLS.has(method)) return [];
  const writes: any[] = Array.isArray(request.writes) ? request.writes : [request];
  return writes.filter((each) => each?.project).map((each) => `${each.project}/${each.branch}`);
}

export class Caller implements Listener {
  #link: Link;
  #all = new Set<Call>();
  #waitingBytes = 0;
  #lanes = new Map<string, Set<Call>>();
  #ready = new Set<Call>(); // First in each of their lanes.
  #sent = new Set<Call>();

  constructor(link: Link) {
    this.#link = link;
  }

  async call<M extends keyof Calls>(
    method: M,
    request: RequestOf<M>,
    limit: Limit,
  ): Promise<ResponseOf<M>> {
    const [whole, key] = repeatable(method, request);
    const [params, lanes] = [encodeParams(whole), [...new Set(lanesOf(method, request))]];
    if (this.#all.size >= MAX_CALLS || this.#waitingBytes > MAX_WAITING_BYTES) {
      throw new LimitExceeded("a client is limited to 100,000 calls at once, and 256 MiB of them");
    }
    try {
      return await waiting(limit, (resolve, reject) => {
        const call = { method, params, lanes, isAbandoned: false, resolve, reject };
        this.#link.attach(this);
        this.#add(call);
        return () => this.#abandon(call);
      });
    } catch (error) {
      if (key && (error instanceof Unavailable || error instanceof Aborted)) {
        error.idempotencyKey = key;
      }
      throw error;
    }
  }

  onConnected(): void {
    const sent = [...this.#sent];
    this.#sent.clear();
    this.#ready = new Set([...sent, ...this.#ready]);
    for (const call of sent) if (call.isAbandoned) this.#remove(call);
    this.#flush();
  }

  fail({ code, message }: RaftcastError): void {
    for (const call of this.#all) {
      this.#remove(call);
      call.reject(errorFromCode(code, message));
    }
  }

  #add(call: Call): void {
    this.#all.add(call);
    this.#waitingBytes += call.params.length;
    for (const name of call.lanes) {
      this.#lanes.set(name, (this.#lanes.get(name) ?? new Set()).add(call));
    }
    this.#promote(call);
    if (call.method === "Renew" && this.#link.socket) this.#send(call);
    this.#flush();
  }

  /** One that is on its way keeps its place, so that the next cannot overtake it. */
  #abandon(call: Call): void {
    call.isAbandoned = true;
    if (this.#sent.has(call) && this.#link.socket) return;
    this.#remove(call);
    queueMicrotask(() => this.#flush()); // The signal that ended this one may end the next too.
  }

  #remove(call: Call): void {
    if (!this.#all.delete(call)) return;
    this.#waitingBytes -= call.params.length;
    this.#ready.delete(call);
    this.#sent.delete(call);
    for (const name of call.lanes) {
      const lane = this.#lanes.get(name)!;
      lane.delete(call);
      const [next] = lane;
      if (next) this.#promote(next);
      else this.#lanes.delete(name);
    }
  }

  #promote(call: Call): void {
    const isFirst = (name: string) => this.#lanes.get(name)?.values().next().value === call;
    if (!this.#sent.has(call) && call.lanes.every(isFirst)) this.#ready.add(call);
  }

  #flush(): void {
    for (const call of this.#ready) {
      const { socket } = this.#link;
      if (!socket) return;
      const isFull = socket.unansweredBytes >= WINDOW_BYTES || this.#sent.size >= WINDOW_CALLS;
      if (isFull && this.#sent.size) return;
      this.#send(call);
    }
  }

  #send(call: Call): void {
    const answered = (settle: () => void) => {
      this.#remove(call);
      settle();
      this.#flush();
    };
    this.#ready.delete(call);
    this.#sent.add(call);
    this.#link.socket?.call(call.method, call.params, false, {
      onResult: (result) => answered(() => call.resolve(result)),
      onEnd: (error) => answered(() => call.reject(error!)),
    });
  }
}
