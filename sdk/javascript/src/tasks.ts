// A worker's loop over a queue, and the tasks that it hands out.

import type { Caller } from "./calls.js";
import {
  asRaftcastError,
  Conflict,
  describe,
  InternalError,
  LimitExceeded,
  TaskFailed,
  Unavailable,
  ValidationError,
} from "./errors.js";
import type { JsonInput } from "./json.js";
import type { Link } from "./link.js";
import { Message, type Origin, type Sender } from "./messages.js";
import { checkTtl, type Granted, type Held, type Renewer } from "./renewer.js";
import type { FinishTaskRequest, TakeTaskRequest, TakeTaskResponse } from "./rpcs.js";
import { Wait } from "./subscription.js";
import {
  type Abortable,
  backoffMs,
  type CallOptions,
  checkNumber,
  checkSignal,
  Condition,
  ignore,
  Moment,
  onAbort,
  refuseOthers,
  waiting,
  within,
} from "./waiting.js";

export interface WorkOptions extends Abortable {
  /** For how long a claim outlives this client: from 2 s to a day. By default, 60 s. */
  ttlMs?: number;
  /** How many handlers may run at once. By default, 1. */
  concurrency?: number;
}

/** What it returns is the task's result. If it throws, the task is tried again. */
export type TaskHandler = (task: Task) => JsonInput | void | Promise<JsonInput | void>;

type Finish = (request: FinishTaskRequest, options: CallOptions) => Promise<void>;

const REASON_CHARS = 1024;

/** Any is taken, and cut short, since a task must not stay claimed for a fault in its reason. */
const asReason = (reason: unknown) => describe(reason).slice(0, REASON_CHARS).toWellFormed();

/** A message from a work queue, with this worker's claim on it. */
export class Task extends Message {
  /** 1 the first time that any worker takes it. */
  readonly attempt: number;
  /** Aborted when the claim is lost, the worker stops, or the task has been finished. */
  readonly signal: AbortSignal;
  #claim: Held;
  #finish: Finish;

  /** @internal */
  constructor(taken: TakeTaskResponse, origin: Origin, claim: Held, finish: Finish) {
    super(taken.task!, origin);
    this.attempt = taken.attempt;
    this.signal = claim.ending.signal;
    this.#claim = claim;
    this.#finish = finish;
  }

  /** Whether the claim has ended, or may have. This turns true before another can get it. */
  get isLost(): boolean {
    return this.#claim.isLost;
  }

  /** End it and send its sender the result, as one step. Throws `Conflict` if the claim is lost. */
  done(result: JsonInput = null, options: CallOptions = {}): Promise<void> {
    return this.#finish({ result }, options);
  }

  /** Give it back, for any worker. If this was its last attempt, it is dead. */
  retry(
    reason: unknown = "",
    { delayMs, ...options }: { delayMs?: number } & CallOptions = {},
  ): Promise<void> {
    return this.#finish({ outcome: "retry", reason: asReason(reason), delayMs }, options);
  }

  /** End it as dead, whatever attempts it has left, and tell its sender why. */
  fail(reason: unknown, options: CallOptions = {}): Promise<void> {
    return this.#finish({ outcome: "fail", reason: asReason(reason) }, options);
  }

  /** Give it back, for any worker, without using up an attempt. */
  giveBack(options: CallOptions = {}): Promise<void> {
    return this.#finish({ outcome: "unstarted" }, options);
  }
}

export interface Workplace {
  link: Link;
  caller: Caller;
  renewer: Renewer;
  client: Sender;
}

export class Worker {
  #place: Workplace;
  #request: Required<Omit<TakeTaskRequest, "idempotencyKey">>;
  #handler: TaskHandler;
  #concurrency: number;
  #running = 0;
  #unfinished = new Set<Held>();
  #finishing = new Set<Promise<unknown>>();
  #lastFinish = new WeakMap<Held, Promise<unknown>>(); // Each gives its error, if it had one.
  #changed = new Condition();
  #stopping = new AbortController();

  constructor(
    place: Workplace,
    room: string,
    queue: string,
    handler: TaskHandler,
    { ttlMs, concurrency, signal: _, ...others }: WorkOptions,
  ) {
    refuseOthers(others);
    if (typeof handler !== "function") throw new ValidationError("the handler must be a function");
    this.#place = place;
    this.#request = { room, queue, ttlMs: checkTtl(ttlMs ?? 60_000) };
    this.#handler = handler;
    this.#concurrency = checkNumber("concurrency", concurrency ?? 1, 1, 100_000);
  }

  async run(signal: AbortSignal | undefined): Promise<void> {
    if (signal?.aborted) return;
    checkSignal(signal);
    this.#place.renewer.checkOpen();
    const stopListening = onAbort(signal, () => this.stop());
    try {
      await this.#takeTasks(this.#stopping.signal);
    } catch (error) {
      if (!this.#stopping.signal.aborted) throw error;
    } finally {
      stopListening();
      this.stop();
      if (this.#place.link.socket) await Promise.all(this.#finishing);
    }
  }

  /** It does not wait for the handlers, which may never return. Their signals tell them. */
  stop(): void {
    this.#stopping.abort();
    for (const claim of this.#unfinished) {
      this.#unfinished.delete(claim);
      if (claim.isLost) continue;
      this.#place.renewer.forget(claim, "was given back, as its worker has stopped");
      const request = {
        outcome: "retry",
        reason: "the worker stopped before it had finished",
      } as const;
      this.#send({ lease: claim.id, epoch: claim.epoch }, request).catch(this.#report);
    }
  }

  async #takeTasks(signal: AbortSignal): Promise<never> {
    for (let failures = 0; ; ) {
      await this.#changed.until(() => this.#running + 1 <= this.#concurrency, { signal });
      try {
        await this.#take(signal);
        failures = 0;
      } catch (error) {
        // A worker outlasts any outage, which the link reports.
        const mayPass = error instanceof InternalError || error instanceof LimitExceeded;
        if (this.#place.link.isClosed || !(mayPass || error instanceof Unavailable)) throw error;
        if (!mayPass) continue;
        this.#report(error);
        await waiting({ signal, ms: backoffMs(failures++) }, ignore).catch(ignore);
      }
    }
  }

  /** If none is waiting, return once one may be. */
  async #take(signal: AbortSignal): Promise<void> {
    const { link, caller, renewer, client } = this.#place;
    const [{ room, queue, ttlMs }, sent] = [this.#request, new Moment()];
    const giveBack = async (granted: Granted) => {
      if (granted.lease) await this.#send(granted, { outcome: "unstarted" }).catch(this.#report);
    };
    const call = caller.call("TakeTask", this.#request, link.deadline({}));
    const taken = await renewer.obtain(call, signal, giveBack);
    if (!taken.task)
      return void (await new Wait(link, "WaitForTask", { room, queue }).answer({ signal }));
    const claim = renewer.hold(taken, ttlMs, `the claim on task ${taken.task.seq}`, sent);
    try {
      if (!(await renewer.beginUse(claim, link.deadline({ signal }))) || signal.aborted) return;
      this.#unfinished.add(claim);
    } finally {
      if (!this.#unfinished.has(claim) && !claim.hasEnded) {
        renewer.forget(claim);
        void giveBack(taken);
      }
    }
    const origin = { client, epoch: taken.epoch, reader: link.identity };
    const finish: Finish = (request, options) => this.#finish(claim, request, options);
    void this.#handle(new Task(taken, origin, claim, finish), claim);
  }

  async #handle(task: Task, claim: Held): Promise<void> {
    const isOpen = () => this.#unfinished.has(claim) && !claim.isLost;
    const handler = this.#handler;
    this.#running++;
    try {
      const result = await handler(task);
      // It may not have waited for its own `done`, and a refused result must not become null.
      const refusal = await this.#lastFinish.get(claim);
      if (refusal && result === undefined && isOpen()) throw refusal;
      if (isOpen()) await task.done(result ?? null);
    } catch (thrown) {
      await this.#lastFinish.get(claim);
      if (isOpen()) await task.retry(thrown).catch(this.#report);
      const what = `task ${task.seq} of ${JSON.stringify(task.queue)} failed: ${asReason(thrown)}`;
      if (!this.#stopping.signal.aborted) this.#report(new TaskFailed(what, { cause: thrown }));
    }
    if (isOpen()) this.#place.renewer.forget(claim); // Even `retry` was refused, so it runs out.
    this.#unfinished.delete(claim);
    this.#running--;
    this.#changed.notify();
  }

  /** It goes on even if its caller's signal is aborted. */
  async #finish(claim: Held, request: FinishTaskRequest, options: CallOptions): Promise<void> {
    const { link, renewer } = this.#place;
    link.deadline(options);
    if (!this.#unfinished.delete(claim)) {
      throw new Conflict(`${claim.what} has ended: the task was finished or given back`);
    }
    if (claim.isLost)
      throw new Conflict(`${claim.what} was lost, so another worker may have the task`);
    claim.isInUse = false; // A renewal that comes after the end is no loss.
    const sending = this.#send(
      { lease: claim.id, epoch: claim.epoch },
      request,
      options.timeoutMs,
    ).then(
      () => renewer.forget(claim),
      (error) => {
        // A result that cannot be sent leaves the task in hand.
        const isRefused = error instanceof ValidationError || error instanceof LimitExceeded;
        if (isRefused) this.#unfinished.add(claim);
        else renewer.forget(claim);
        claim.isInUse = isRefused;
        if (this.#stopping.signal.aborted) this.stop();
        throw error;
      },
    );
    this.#lastFinish.set(
      claim,
      sending.catch((error) => error),
    );
    await within({ signal: options.signal }, sending);
  }

  #send(
    { lease, epoch }: Granted,
    request: FinishTaskRequest,
    timeoutMs?: number,
  ): Promise<unknown> {
    const { link, caller, renewer } = this.#place;
    const whole = { ...request, room: this.#request.room, lease, epoch };
    const call = renewer.inBackground(
      caller.call("FinishTask", whole, link.deadline({ timeoutMs })),
    );
    const settled: Promise<unknown> = call
      .catch(ignore)
      .then(() => this.#finishing.delete(settled));
    this.#finishing.add(settled);
    return call;
  }

  #report = (error: unknown): void => {
    if (!this.#place.link.isClosed) this.#place.link.report(asRaftcastError(error));
  };
}
