// The base of all subscriptions: opening again from the cursor, and bounding what is unread.

import { asRaftcastError, InternalError, LimitExceeded, type RaftcastError } from "./errors.js";
import type { Link, Listener } from "./link.js";
import type { Streams } from "./rpcs.js";
import { encodeParams, type Socket } from "./socket.js";
import {
  type Abortable,
  backoffMs,
  type CallOptions,
  Condition,
  type Limit,
  onAbort,
} from "./waiting.js";

// The socket has no credit. So a subscription with this much unread is cancelled, and opened again
// from its cursor once half has been read. Meanwhile the cluster's history is its buffer.
const MAX_UNREAD_BYTES = 1024 * 1024;

export abstract class Subscription<M extends keyof Streams> {
  /** @internal */
  protected readonly link: Link;
  /** @internal */
  protected readonly changed = new Condition();
  /** @internal */
  protected isOpen = false;
  /** @internal */
  protected isClosed = false;
  /** @internal */
  protected error: RaftcastError | undefined;
  /** @internal How often it has failed since it last made progress. */
  protected failures = 0;
  #method: M;
  #stream: { socket: Socket; id: number } | undefined;
  #retry: ReturnType<typeof setTimeout> | undefined;
  #stopListening: (() => void) | undefined;
  #listener: Listener = {
    onConnected: () => this.follow(),
    fail: (error) => {
      if (this.link.isClosed) this.discard(); // Nothing could be answered or acknowledged.
      this.fail(error);
    },
  };

  /** @internal */
  constructor(link: Link, method: M) {
    this.link = link;
    this.#method = method;
  }

  /** Stop following. A loop that waits for more ends. */
  async close(): Promise<void> {
    this.error = undefined;
    this.discard();
    this.stop();
  }

  [Symbol.asyncDispose](): Promise<void> {
    return this.close();
  }

  /** @internal The timeout is for opening, and the signal for its whole life. */
  async open(options: CallOptions): Promise<this> {
    await this.begin(this.link.deadline(options), () => this.isOpen);
    const abort = (error: RaftcastError) => {
      this.discard();
      this.error = error;
      this.stop();
    };
    if (!this.isClosed) this.#stopListening = onAbort(options.signal, abort);
    try {
      this.link.deadline(options); // It may have been aborted since it opened.
    } catch (error) {
      this.stop();
      throw error;
    }
    return this;
  }

  /** @internal */
  protected async begin<T>(limit: Limit, attempt: () => T | false | undefined): Promise<T> {
    try {
      this.link.attach(this.#listener);
      this.follow();
      return await this.changed.until(() => attempt() || this.throwIfFailed(), limit);
    } catch (error) {
      this.stop();
      throw error;
    }
  }

  /** @internal The request that opens it from its cursor. */
  protected abstract request(): Streams[M]["request"];

  /** @internal `size` is that of its frame. */
  protected abstract onNotice(notice: Streams[M]["response"], size: number): void;

  /** @internal Forget what is unread. */
  protected discard(): void {}

  /** @internal */
  protected get unreadBytes(): number {
    return 0;
  }

  /** @internal */
  protected get isFollowing(): boolean {
    return this.#stream?.socket.isOpen ?? false;
  }

  /** @internal */
  protected throwIfFailed(): undefined {
    if (this.error) throw this.error;
  }

  /** @internal Open a stream, if one is wanted and there is none. */
  protected follow(): void {
    const { socket } = this.link;
    if (!socket || this.isFollowing || this.isClosed || this.#retry !== undefined) return;
    if (this.unreadBytes > MAX_UNREAD_BYTES / 2) return;
    try {
      const id = socket.call(this.#method, encodeParams(this.request()), true, {
        onResult: (notice, size) => this.#receive(notice, size),
        onEnd: (error) => this.onError(error ?? new InternalError("a stream ended without cause")),
      });
      this.#stream = { socket, id };
    } catch (error) {
      this.fail(asRaftcastError(error));
    }
  }

  /** @internal */
  protected cancel(): void {
    this.#stream?.socket.cancel(this.#stream.id);
    this.#stream = undefined;
  }

  /** @internal */
  protected onError(error: RaftcastError): void {
    if (error instanceof InternalError || error instanceof LimitExceeded) this.retryLater(error);
    else this.fail(error);
  }

  /** @internal */
  protected retryLater(error: RaftcastError): void {
    if (!this.isOpen) return this.fail(error);
    this.cancel();
    this.#retry = setTimeout(() => {
      this.#retry = undefined;
      this.follow();
    }, backoffMs(this.failures++));
    this.link.report(error);
  }

  /** @internal What is unread comes before the error. */
  protected fail(error: RaftcastError): void {
    this.error = error;
    this.stop();
  }

  /** @internal */
  protected stop(): void {
    this.isClosed = true;
    this.link.detach(this.#listener);
    this.cancel();
    clearTimeout(this.#retry);
    this.#stopListening?.();
    this.changed.notify();
  }

  #receive(notice: Streams[M]["response"], size: number): void {
    try {
      this.onNotice(notice, size);
    } catch (error) {
      this.onError(asRaftcastError(error));
    }
    this.changed.notify();
    if (this.unreadBytes > MAX_UNREAD_BYTES) this.cancel();
    this.follow();
  }
}

/** A subscription that is read with `for await`. Leaving the loop closes it. */
export abstract class Feed<M extends keyof Streams, T> extends Subscription<M> {
  #unread: { item: any; size: number }[] = [];
  #unreadBytes = 0;

  [Symbol.asyncIterator](): this {
    return this;
  }

  /** If this signal ends the wait, nothing is lost: the next call gets what this one would have. */
  next({ signal }: Abortable = {}): Promise<IteratorResult<T, undefined>> {
    return this.changed.until(() => this.#take(), { signal });
  }

  async return(): Promise<IteratorResult<T, undefined>> {
    await this.close();
    return { done: true, value: undefined };
  }

  /** @internal What to yield for an item that has been reached, if anything. */
  protected abstract yieldFor(item: any): T | undefined;

  /** @internal */
  protected get firstUnread(): any {
    return this.#unread[0]?.item;
  }

  /** @internal */
  protected override get unreadBytes(): number {
    return this.#unreadBytes;
  }

  /** @internal They share the size. */
  protected add(items: unknown[], size: number): void {
    const share = Math.ceil(size / items.length);
    for (const item of items) {
      this.#unread.push({ item, size: share });
      this.#unreadBytes += share;
    }
  }

  /** @internal */
  protected override discard(isKept: (item: any) => boolean = () => false): void {
    this.#unread = this.#unread.filter(({ item }) => isKept(item));
    this.#unreadBytes = this.#unread.reduce((total, { size }) => total + size, 0);
  }

  #take(): IteratorResult<T, undefined> | undefined {
    for (let first; (first = this.#unread.shift()); ) {
      this.#unreadBytes -= first.size;
      const value = this.yieldFor(first.item);
      if (!this.isFollowing) queueMicrotask(() => this.follow());
      if (value) return { done: false, value };
    }
    this.throwIfFailed();
    return this.isClosed ? { done: true, value: undefined } : undefined;
  }
}

type Waits = "WaitForAnswer" | "WaitForLock" | "WaitForTask";

/** For a stream whose keepalives are empty, and whose first other response is its last. */
export class Wait<M extends Waits> extends Subscription<M> {
  #request: Streams[M]["request"];
  #answer: Streams[M]["response"] | undefined;

  constructor(link: Link, method: M, request: Streams[M]["request"]) {
    super(link, method);
    this.#request = request;
    this.isOpen = true;
  }

  answer(limit: Limit): Promise<Streams[M]["response"]> {
    return this.begin(limit, () => this.#answer);
  }

  /** @internal */
  protected request(): Streams[M]["request"] {
    return this.#request;
  }

  /** @internal */
  protected onNotice(notice: Streams[M]["response"]): void {
    if (!Object.values(notice).some(Boolean)) return;
    this.#answer = notice;
    this.stop();
  }
}
