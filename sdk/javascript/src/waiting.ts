// Waits that a signal or a deadline can end, and that leave no listener or timer behind.

import { Aborted, type RaftcastError, ValidationError } from "./errors.js";

export interface Abortable {
  signal?: AbortSignal;
}

export interface CallOptions extends Abortable {
  /** How long to try for, retries included. By default, the client's. */
  timeoutMs?: number;
}

export interface Limit extends Abortable {
  ms?: number;
  timedOut?(): RaftcastError;
}

const LONGEST_TIMER_MS = 2 ** 31 - 1; // A longer one would fire at once.

export function checkNumber(what: string, value: number, least: number, most = Infinity): number {
  if (typeof value === "number" && value >= least && value <= most) return value;
  const range = most === Infinity ? `at least ${least}` : `from ${least} to ${most}`;
  throw new ValidationError(`${what} must be a number, ${range}`);
}

/** For options that no node sees. A `ttl` that was passed over would leave the default in force. */
export function refuseOthers(others: object): void {
  const [name] = Object.entries(others).find(([, value]) => value !== undefined) ?? [];
  if (name !== undefined) throw new ValidationError(`there is no option ${JSON.stringify(name)}`);
}

export function checkSignal(signal: AbortSignal | undefined): void {
  if (signal && typeof signal.addEventListener !== "function") {
    throw new ValidationError("signal must be an AbortSignal");
  }
  if (signal?.aborted) throw new Aborted(signal.reason);
}

/** Newer releases of Node warn of a time that has passed. */
export const after = (ms: number, act: () => void) => setTimeout(act, Math.max(ms, 0));

/** Return a function that takes the listener away. */
export function onAbort(
  signal: AbortSignal | undefined,
  act: (error: Aborted) => void,
): () => void {
  const listener = () => act(new Aborted(signal?.reason));
  signal?.addEventListener("abort", listener, { once: true });
  return () => signal?.removeEventListener("abort", listener);
}

/** `start` may return a function, which is called however the wait ends. */
export function waiting<T>(
  { signal, ms = Infinity, timedOut }: Limit,
  start: (resolve: (value: T) => void, reject: (error: unknown) => void) => (() => void) | void,
): Promise<T> {
  return new Promise((resolve, reject) => {
    checkSignal(signal);
    let isOver = false;
    let stop: (() => void) | void;
    const ending =
      <V>(settle: (value: V) => void) =>
      (value: V) => {
        if (isOver) return;
        isOver = true;
        clearTimeout(timer);
        stopListening();
        settle(value);
        stop?.();
      };
    const fail = ending(reject);
    const timer = ms > LONGEST_TIMER_MS ? undefined : after(ms, () => fail(timedOut?.()));
    const stopListening = onAbort(signal, fail);
    try {
      stop = start(ending(resolve), fail);
      if (isOver) stop?.();
    } catch (error) {
      fail(error);
    }
  });
}

/** Only the wait is ended, not the work. */
export function within<T>(limit: Limit, work: Promise<T>): Promise<T> {
  work.catch(ignore);
  return waiting(limit, (resolve, reject) => void work.then(resolve, reject));
}

export function ignore(): void {}

export class Condition {
  #waiters = new Set<() => void>();

  /** `attempt` runs now and at each `notify`, until it throws or gives something truthy. */
  until<T>(attempt: () => T | false | undefined, limit: Limit = {}): Promise<T> {
    return waiting(limit, (resolve, reject) => {
      const waiter = () => {
        try {
          const result = attempt();
          if (result) resolve(result);
        } catch (error) {
          reject(error);
        }
      };
      this.#waiters.add(waiter);
      waiter();
      return () => void this.#waiters.delete(waiter);
    });
  }

  notify(): void {
    for (const waiter of this.#waiters) waiter();
  }
}

/** The monotonic clock may stand still while a machine sleeps, and the wall clock may go back. */
export class Moment {
  #monotonic = performance.now();
  #wall = Date.now();

  get ageMs(): number {
    return Math.max(performance.now() - this.#monotonic, Date.now() - this.#wall);
  }
}

export const SHORTEST_BACKOFF_MS = 500;
const LONGEST_BACKOFF_MS = 30_000;

export function backoffMs(failures: number): number {
  const ceiling = Math.min(SHORTEST_BACKOFF_MS * 2 ** failures, LONGEST_BACKOFF_MS);
  return Math.max(SHORTEST_BACKOFF_MS, (ceiling * (1 + Math.random())) / 2);
}
