// Leases and locks.

import type { Caller } from "./calls.js";
import { Conflict } from "./errors.js";
import type { Link } from "./link.js";
import { checkTtl, type Granted, type Held, type Renewer } from "./renewer.js";
import { Wait } from "./subscription.js";
import { type CallOptions, checkNumber, Moment } from "./waiting.js";

/** The signal and the timeout are for getting it, and not for holding it. */
export interface LeaseOptions extends CallOptions {
  /** For how long it outlives this client: from 2 s to a day. By default, 10 s. */
  ttlMs?: number;
}

export interface LockOptions extends LeaseOptions {
  /** How long to wait for it: from 0 to Infinity. By default, 30 s. */
  waitMs?: number;
}

/** A lease, which the client renews until it is released. */
export class Lease {
  readonly id: number;
  /** The id of the cluster that gave it. */
  readonly epoch: string;
  /** Aborted when it is lost or released. */
  readonly signal: AbortSignal;
  #held: Held;
  #renewer: Renewer;

  /** @internal */
  constructor(held: Held, renewer: Renewer) {
    this.id = held.id;
    this.epoch = held.epoch;
    this.signal = held.ending.signal;
    this.#held = held;
    this.#renewer = renewer;
  }

  /** Whether it has ended, or may have. This turns true before another can get it. */
  get isLost(): boolean {
    return this.#held.isLost;
  }

  /** It never throws: if the cluster cannot be told, `onError` is, and the lease runs out. */
  release(): Promise<void> {
    return this.#renewer.release(this.#held);
  }

  [Symbol.asyncDispose](): Promise<void> {
    return this.release();
  }
}

export class Lock extends Lease {
  readonly name: string;

  /** @internal */
  constructor(held: Held, renewer: Renewer, name: string) {
    super(held, renewer);
    this.name = name;
  }

  /** A number above that of every earlier holder, within one epoch. */
  get fence(): number {
    return this.id;
  }
}

export class Leasing {
  #link: Link;
  #caller: Caller;
  #renewer: Renewer;

  constructor(link: Link, caller: Caller, renewer: Renewer) {
    this.#link = link;
    this.#caller = caller;
    this.#renewer = renewer;
  }

  async lease({ ttlMs = 10_000, ...options }: LeaseOptions): Promise<Lease> {
    const request = { ttlMs: checkTtl(ttlMs) };
    const ask = () => this.#caller.call("Lease", request, this.#unabortable(options));
    const held = await this.#acquire("a lease", ttlMs, options, ask, async () => true);
    return new Lease(held, this.#renewer);
  }

  async lock(
    name: string,
    { ttlMs = 10_000, waitMs = 30_000, ...options }: LockOptions,
  ): Promise<Lock> {
    const request = { name, ttlMs: checkTtl(ttlMs), wait: checkNumber("waitMs", waitMs, 0) > 0 };
    const [what, overAt] = [`the lock ${JSON.stringify(name)}`, performance.now() + waitMs];
    const stillHeld = new Conflict(`${what} is still held after ${waitMs} ms`);
    const timedOut = () => (this.#link.socket ? stillHeld : this.#link.timedOut(waitMs));
    const ask = () => this.#caller.call("Lock", request, this.#unabortable(options));
    const held = await this.#acquire(what, ttlMs, options, ask, async ({ lease, epoch, held }) => {
      if (held) return true;
      const limit = { signal: options.signal, ms: overAt - performance.now(), timedOut };
      try {
        await new Wait(this.#link, "WaitForLock", { name, lease, epoch }).answer(limit);
        return true;
      } catch (error) {
        if (error instanceof Conflict && error !== stillHeld) return false; // Its place was lost.
        throw error;
      }
    });
    return new Lock(held, this.#renewer, name);
  }

  #unabortable(options: CallOptions) {
    this.#link.deadline(options);
    return this.#link.deadline({ timeoutMs: options.timeoutMs });
  }

  /** Only a long outage or a freeze makes a second round. */
  async #acquire<T extends Granted>(
    what: string,
    ttlMs: number,
    options: CallOptions,
    ask: () => Promise<T>,
    waitForTurn: (granted: T) => Promise<boolean>,
  ): Promise<Held> {
    const renewer = this.#renewer;
    const giveBack = ({ lease, epoch }: T) => renewer.sendRelease([lease], epoch, ttlMs);
    for (;;) {
      renewer.checkOpen();
      const sent = new Moment();
      const granted = await renewer.obtain(ask(), options.signal, giveBack);
      const held = renewer.hold(granted, ttlMs, what, sent);
      try {
        const hasTurn = await waitForTurn(granted);
        if (hasTurn && (await renewer.beginUse(held, this.#link.deadline(options)))) return held;
        renewer.forget(held);
      } catch (error) {
        void renewer.release(held);
        throw error;
      }
    }
  }
}
