import { asRaftcastError, Conflict, describe, InternalError, LimitExceeded, TaskFailed, Unavailable, ValidationError, } from "./errors.js";
import { Message } from "./messages.js";
import { checkTtl } from "./renewer.js";
import { Wait } from "./subscription.js";
import { backoffMs, checkNumber, checkSignal, Condition, ignore, Moment, onAbort, refuseOthers, waiting, within, } from "./waiting.js";
const REASON_CHARS = 1024;
const asReason = (reason) => describe(reason).slice(0, REASON_CHARS).toWellFormed();
export class Task extends Message {
    attempt;
    signal;
    #claim;
    #finish;
    constructor(taken, origin, claim, finish) {
        super(taken.task, origin);
        this.attempt = taken.attempt;
        this.signal = claim.ending.signal;
        this.#claim = claim;
        this.#finish = finish;
    }
    get isLost() {
        return this.#claim.isLost;
    }
    done(result = null, options = {}) {
        return this.#finish({ result }, options);
    }
    retry(reason = "", { delayMs, ...options } = {}) {
        return this.#finish({ outcome: "retry", reason: asReason(reason), delayMs }, options);
    }
    fail(reason, options = {}) {
        return this.#finish({ outcome: "fail", reason: asReason(reason) }, options);
    }
    giveBack(options = {}) {
        return this.#finish({ outcome: "unstarted" }, options);
    }
}
export class Worker {
    #place;
    #request;
    #handler;
    #concurrency;
    #running = 0;
    #unfinished = new Set();
    #finishing = new Set();
    #lastFinish = new WeakMap();
    #changed = new Condition();
    #stopping = new AbortController();
    constructor(place, room, queue, handler, { ttlMs, concurrency, signal: _, ...others }) {
        refuseOthers(others);
        if (typeof handler !== "function")
            throw new ValidationError("the handler must be a function");
        this.#place = place;
        this.#request = { room, queue, ttlMs: checkTtl(ttlMs ?? 60_000) };
        this.#handler = handler;
        this.#concurrency = checkNumber("concurrency", concurrency ?? 1, 1, 100_000);
    }
    async run(signal) {
        if (signal?.aborted)
            return;
        checkSignal(signal);
        this.#place.renewer.checkOpen();
        const stopListening = onAbort(signal, () => this.stop());
        try {
            await this.#takeTasks(this.#stopping.signal);
        }
        catch (error) {
            if (!this.#stopping.signal.aborted)
                throw error;
        }
        finally {
            stopListening();
            this.stop();
            if (this.#place.link.socket)
                await Promise.all(this.#finishing);
        }
    }
    stop() {
        this.#stopping.abort();
        for (const claim of this.#unfinished) {
            this.#unfinished.delete(claim);
            if (claim.isLost)
                continue;
            this.#place.renewer.forget(claim, "was given back, as its worker has stopped");
            const request = {
                outcome: "retry",
                reason: "the worker stopped before it had finished",
            };
            this.#send({ lease: claim.id, epoch: claim.epoch }, request).catch(this.#report);
        }
    }
    async #takeTasks(signal) {
        for (let failures = 0;;) {
            await this.#changed.until(() => this.#running + 1 <= this.#concurrency, { signal });
            try {
                await this.#take(signal);
                failures = 0;
            }
            catch (error) {
                const mayPass = error instanceof InternalError || error instanceof LimitExceeded;
                if (this.#place.link.isClosed || !(mayPass || error instanceof Unavailable))
                    throw error;
                if (!mayPass)
                    continue;
                this.#report(error);
                await waiting({ signal, ms: backoffMs(failures++) }, ignore).catch(ignore);
            }
        }
    }
    async #take(signal) {
        const { link, caller, renewer, client } = this.#place;
        const [{ room, queue, ttlMs }, sent] = [this.#request, new Moment()];
        const giveBack = async (granted) => {
            if (granted.lease)
                await this.#send(granted, { outcome: "unstarted" }).catch(this.#report);
        };
        const call = caller.call("TakeTask", this.#request, link.deadline({}));
        const taken = await renewer.obtain(call, signal, giveBack);
        if (!taken.task)
            return void (await new Wait(link, "WaitForTask", { room, queue }).answer({ signal }));
        const claim = renewer.hold(taken, ttlMs, `the claim on task ${taken.task.seq}`, sent);
        try {
            if (!(await renewer.beginUse(claim, link.deadline({ signal }))) || signal.aborted)
                return;
            this.#unfinished.add(claim);
        }
        finally {
            if (!this.#unfinished.has(claim) && !claim.hasEnded) {
                renewer.forget(claim);
                void giveBack(taken);
            }
        }
        const origin = { client, epoch: taken.epoch, reader: link.identity };
        const finish = (request, options) => this.#finish(claim, request, options);
        void this.#handle(new Task(taken, origin, claim, finish), claim);
    }
    async #handle(task, claim) {
        const isOpen = () => this.#unfinished.has(claim) && !claim.isLost;
        const handler = this.#handler;
        this.#running++;
        try {
            const result = await handler(task);
            const refusal = await this.#lastFinish.get(claim);
            if (refusal && result === undefined && isOpen())
                throw refusal;
            if (isOpen())
                await task.done(result ?? null);
        }
        catch (thrown) {
            await this.#lastFinish.get(claim);
            if (isOpen())
                await task.retry(thrown).catch(this.#report);
            const what = `task ${task.seq} of ${JSON.stringify(task.queue)} failed: ${asReason(thrown)}`;
            if (!this.#stopping.signal.aborted)
                this.#report(new TaskFailed(what, { cause: thrown }));
        }
        if (isOpen())
            this.#place.renewer.forget(claim);
        this.#unfinished.delete(claim);
        this.#running--;
        this.#changed.notify();
    }
    async #finish(claim, request, options) {
        const { link, renewer } = this.#place;
        link.deadline(options);
        if (!this.#unfinished.delete(claim)) {
            throw new Conflict(`${claim.what} has ended: the task was finished or given back`);
        }
        if (claim.isLost)
            throw new Conflict(`${claim.what} was lost, so another worker may have the task`);
        claim.isInUse = false;
        const sending = this.#send({ lease: claim.id, epoch: claim.epoch }, request, options.timeoutMs).then(() => renewer.forget(claim), (error) => {
            const isRefused = error instanceof ValidationError || error instanceof LimitExceeded;
            if (isRefused)
                this.#unfinished.add(claim);
            else
                renewer.forget(claim);
            claim.isInUse = isRefused;
            if (this.#stopping.signal.aborted)
                this.stop();
            throw error;
        });
        this.#lastFinish.set(claim, sending.catch((error) => error));
        await within({ signal: options.signal }, sending);
    }
    #send({ lease, epoch }, request, timeoutMs) {
        const { link, caller, renewer } = this.#place;
        const whole = { ...request, room: this.#request.room, lease, epoch };
        const call = renewer.inBackground(caller.call("FinishTask", whole, link.deadline({ timeoutMs })));
        const settled = call
            .catch(ignore)
            .then(() => this.#finishing.delete(settled));
        this.#finishing.add(settled);
        return call;
    }
    #report = (error) => {
        if (!this.#place.link.isClosed)
            this.#place.link.report(asRaftcastError(error));
    };
}
