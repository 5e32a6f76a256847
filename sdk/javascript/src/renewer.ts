// Keeps a client's leases alive, with one request for all that are due.
//
// A lease's time is counted here from when its last renewal was sent, and in the cluster from after
// that arrived. So the client gives a lease up before the cluster gives it to another.

import type { Caller } from "./calls.js";
import {
  asRaftcastError,
  Conflict,
  InternalError,
  LimitExceeded,
  type RaftcastError,
  Unavailable,
} from "./errors.js";
import type { Link } from "./link.js";
import { after, checkNumber, Condition, ignore, type Limit, Moment, within } from "./waiting.js";

// A long lease is renewed this often too, so that its holder soon hears if an admin has ended it.
const LONGEST_PERIOD_MS = 10_000;
const RETRY_MS = 50;
const MAX_TOGETHER = 1000;

export const checkTtl = (ms: number) => Math.round(checkNumber("ttlMs", ms, 2000, 86_400_000));

export interface Granted {
  lease: number;
  epoch: string;
}

export class Held {
  /** The user relies on it. Until then only the cluster can say that it is lost. */
  isInUse = false;
  isRenewing = false;
  readonly ending = new AbortController();
  readonly changed = new Condition();

  constructor(
    readonly id: number,
    readonly epoch: string,
    readonly ttlMs: number,
    /** For messages. */
    readonly what: string,
    public renewed: Moment,
  ) {}

  get periodMs(): number {
    return Math.min(this.ttlMs / 3, LONGEST_PERIOD_MS);
  }

  get hasEnded(): boolean {
    return this.ending.signal.aborted;
  }

  /** By the clock, so that it is right as soon as a frozen tab wakes. */
  get isLost(): boolean {
    return this.hasEnded || (this.isInUse && this.renewed.ageMs >= this.ttlMs);
  }
}

function* batchesOf(leases: Held[]): Generator<Held[]> {
  for (const epoch of new Set(leases.map((held) => held.epoch))) {
    const same = leases.filter((held) => held.epoch === epoch);
    while (same.length) yield same.splice(0, MAX_TOGETHER);
  }
}

export class Renewer {
  #link: Link;
  #caller: Caller;
  #held = new Set<Held>();
  #timer: ReturnType<typeof setTimeout> | undefined;
  #timerAt = Infinity;
  #chores = new Set<Promise<unknown>>(); // Closing waits for these.
  #isClosed = false;

  constructor(link: Link, caller: Caller) {
    this.#link = link;
    this.#caller = caller;
  }

  /** While the client closes, its link still answers calls. */
  checkOpen(): void {
    if (this.#isClosed) throw new Unavailable("the client is closed");
  }

  hold({ lease, epoch }: Granted, ttlMs: number, what: string, sent: Moment): Held {
    const held = new Held(lease, epoch, ttlMs, what, sent);
    this.#held.add(held);
    if (this.#isClosed) void this.release(held);
    else this.#lookAgainIn(held.periodMs - sent.ageMs);
    return held;
  }

  /** Return false if it is lost. One that was slow in coming is renewed first. */
  async beginUse(held: Held, limit: Limit): Promise<boolean> {
    await held.changed.until(() => held.hasEnded || held.renewed.ageMs < held.ttlMs / 2, limit);
    held.isInUse = !held.hasEnded;
    if (held.isInUse) this.#lookAgainIn(held.ttlMs - held.renewed.ageMs);
    return held.isInUse;
  }

  forget(held: Held, why = "has ended"): void {
    this.#held.delete(held);
    held.ending.abort(new Conflict(`${held.what} ${why}`));
    held.changed.notify();
  }

  async release(held: Held, why = "was released"): Promise<void> {
    if (held.hasEnded) return;
    this.forget(held, why);
    await this.sendRelease([held.id], held.epoch, held.ttlMs);
  }

  /** If this fails they end by themselves, so that is only reported. */
  async sendRelease(leases: number[], epoch: string, ttlMs: number): Promise<void> {
    const limit = this.#link.deadline({ timeoutMs: Math.min(ttlMs, this.#link.timeoutMs) });
    await this.inBackground(this.#caller.call("Release", { leases, epoch }, limit)).catch(
      (error) => {
        if (!this.#link.isClosed) this.#link.report(error);
      },
    );
  }

  inBackground<T>(work: Promise<T>): Promise<T> {
    const chore: Promise<unknown> = work.catch(ignore).then(() => this.#chores.delete(chore));
    this.#chores.add(chore);
    return work;
  }

  /** If the signal ends the wait, what the call goes on to obtain is given back. */
  async obtain<T>(
    call: Promise<T>,
    signal: AbortSignal | undefined,
    giveBack: (obtained: T) => Promise<unknown>,
  ): Promise<T> {
    try {
      return await within({ signal }, this.inBackground(call));
    } catch (error) {
      this.inBackground(call.then(giveBack));
      throw error;
    }
  }

  /** Release all, so that nobody waits for their time to run out. */
  async close(): Promise<void> {
    this.#isClosed = true;
    clearTimeout(this.#timer);
    for (const batch of batchesOf([...this.#held])) {
      for (const held of batch) this.forget(held, "has ended with its client");
      void this.sendRelease(
        batch.map(({ id }) => id),
        batch[0]!.epoch,
        this.#link.timeoutMs,
      );
    }
    while (this.#chores.size) await Promise.all(this.#chores);
  }

  #lookAgainIn(ms: number): void {
    const at = performance.now() + ms;
    if (at >= this.#timerAt || this.#isClosed) return;
    clearTimeout(this.#timer);
    this.#timerAt = at;
    this.#timer = after(ms, () => this.#look());
  }

  /** Those that are half due go along, so that all come to be renewed together. */
  #look(): void {
    const due: Held[] = [];
    let nextMs = (this.#timerAt = Infinity);
    for (const held of this.#held) {
      if (held.isLost) {
        const why = `was lost: no renewal was answered for ${held.ttlMs} ms`;
        void this.release(held, why);
        this.#link.report(new Conflict(`${held.what} ${why}`));
        continue;
      }
      if (!held.isRenewing && held.renewed.ageMs >= held.periodMs / 2) {
        held.isRenewing = true;
        due.push(held);
      }
      if (held.isInUse || !held.isRenewing) {
        const waitMs = held.isRenewing ? held.ttlMs : held.periodMs;
        nextMs = Math.min(nextMs, waitMs - held.renewed.ageMs);
      }
    }
    for (const batch of batchesOf(due)) void this.#renew(batch);
    this.#lookAgainIn(nextMs);
  }

  /**
   * The next timer is set when the answer comes. A hidden tab may hold back for a minute a timer
   * that was set by a chain of timers, but not one that was set by a message.
   */
  async #renew(batch: Held[]): Promise<void> {
    const request = { leases: batch.map(({ id }) => id), epoch: batch[0]!.epoch };
    const timeoutMs = Math.min(...batch.map(({ ttlMs }) => ttlMs / 4), this.#link.timeoutMs);
    const [sent, socket] = [new Moment(), this.#link.socket];
    let [lost, why] = [new Set<number>(), "the cluster has ended it"];
    try {
      const answer = await this.#caller.call("Renew", request, this.#link.deadline({ timeoutMs }));
      lost = new Set(answer.lost);
      for (const held of batch) if (!held.isLost) held.renewed = sent;
    } catch (thrown) {
      const error = asRaftcastError(thrown);
      if (mayPass(error))
        socket?.end(new Unavailable(`it did not renew a lease in ${timeoutMs} ms`));
      else [lost, why] = [new Set(request.leases), error.message];
    }
    for (const held of batch) {
      held.isRenewing = false;
      if (lost.has(held.id) && !held.hasEnded) {
        if (held.isInUse) this.#link.report(new Conflict(`${held.what} was lost: ${why}`));
        this.forget(held, `was lost: ${why}`);
      }
      held.changed.notify();
    }
    const dueMs = Math.min(...batch.map((held) => held.periodMs - held.renewed.ageMs));
    this.#lookAgainIn(Math.max(dueMs, RETRY_MS));
  }
}

function mayPass(error: RaftcastError): boolean {
  return [Unavailable, LimitExceeded, InternalError].some((kind) => error instanceof kind);
}
