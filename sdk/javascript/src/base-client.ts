// What all of the client's calls share: the link, the call of any rpc, paging and closing.

import { Acks } from "./acks.js";
import { Caller, type RequestOf, type ResponseOf } from "./calls.js";
import { ValidationError } from "./errors.js";
import { type ClientOptions, Link } from "./link.js";
import { Renewer } from "./renewer.js";
import type { Calls, StatusResponse } from "./rpcs.js";
import { type CallOptions, checkNumber, ignore, waiting, within } from "./waiting.js";

export interface ListOptions extends CallOptions {
  /** Only names that start with this. */
  prefix?: string;
  /** Only names after this one, as for the next page. */
  after?: string;
  /** The most to return. By default, 1,000. */
  limit?: number;
}

export const MAX_PAGE = 1000;
const CLOSE_MS = 5000;
const STATUS_OVER_HTTP_MS = 700;
const STREAMS = /^(Watch|WaitFor|Subscribe$|Backup$)/;

export class BaseClient {
  /** @internal */
  protected readonly link: Link;
  /** @internal */
  protected readonly caller: Caller;
  /** @internal */
  protected readonly acks: Acks;
  /** @internal */
  protected readonly renewer: Renewer;
  /** @internal */
  protected readonly workers = new Set<{ stop(): void }>();
  #closing: Promise<void> | undefined;

  /** Each endpoint is a node's HTTP port, such as ws://127.0.0.1:7411. It connects on first use. */
  constructor(endpoints: string | URL | readonly (string | URL)[], options: ClientOptions = {}) {
    this.link = new Link(endpoints, options);
    this.caller = new Caller(this.link);
    this.acks = new Acks(this.link, this.caller);
    this.renewer = new Renewer(this.link, this.caller);
  }

  /** Any rpc that is not a stream, by its name. A write gets an idempotency key if it has none. */
  async call<M extends keyof Calls>(
    method: M,
    request: RequestOf<M> = {},
    options: CallOptions = {},
  ): Promise<ResponseOf<M>> {
    if (STREAMS.test(method)) throw new ValidationError(`${method} is a stream, and no call`);
    return this.caller.call(method, request, this.link.deadline(options));
  }

  /** The nodes as one of them sees them, and this token's grants. It needs no quorum. */
  async status(options: CallOptions = {}): Promise<StatusResponse> {
    const over = new AbortController();
    try {
      return await waiting(this.link.deadline(options), (resolve, reject) => {
        const asking = this.caller.call("Status", {}, { signal: over.signal });
        asking.then((status) => this.link.learn(status)).then(resolve, reject);
        const timer = setTimeout(() => {
          if (!this.link.socket) this.link.statusWithoutQuorum(over.signal).then(resolve, ignore);
        }, STATUS_OVER_HTTP_MS);
        return () => clearTimeout(timer);
      });
    } finally {
      over.abort();
    }
  }

  /** Give back locks and tasks, send the last acknowledgements, and end all else. */
  close(): Promise<void> {
    return (this.#closing ??= this.#close());
  }

  [Symbol.asyncDispose](): Promise<void> {
    return this.close();
  }

  /** @internal The options beside the signal and the timeout are fields of the request. */
  protected request<M extends keyof Calls>(
    method: M,
    { signal, timeoutMs, ...request }: RequestOf<M> & CallOptions,
  ): Promise<ResponseOf<M>> {
    return this.call(method, request as RequestOf<M>, { signal, timeoutMs });
  }

  /** @internal `follow` gives a page's items, and what to change in the request for the next. */
  protected async pages<M extends keyof Calls, T>(
    method: M,
    { signal, timeoutMs, ...first }: RequestOf<M> & CallOptions,
    most: number,
    follow: (page: ResponseOf<M>) => [items: T[], next: RequestOf<M> | false | 0 | "" | undefined],
  ): Promise<T[]> {
    const [deadline, found] = [this.link.deadline({ signal, timeoutMs }), [] as T[]];
    checkNumber("limit", most, 1);
    for (let request = first as RequestOf<M>; ; ) {
      if ("limit" in first)
        request = { ...request, limit: Math.min(most - found.length, MAX_PAGE) };
      const [items, next] = follow(await this.caller.call(method, request, deadline));
      for (const item of items) found.push(item);
      if (!next || found.length >= most) return found;
      request = { ...request, ...next };
    }
  }

  async #close(): Promise<void> {
    for (const worker of this.workers) worker.stop();
    const finishing = Promise.all([this.renewer.close(), this.acks.flush(CLOSE_MS)]);
    await within({ ms: CLOSE_MS }, finishing).catch(ignore);
    this.link.close();
  }
}
