import { asRaftcastError, Conflict, InternalError, LimitExceeded, Unavailable, } from "./errors.js";
import { after, checkNumber, Condition, ignore, Moment, within } from "./waiting.js";
const LONGEST_PERIOD_MS = 10_000;
const RETRY_MS = 50;
const MAX_TOGETHER = 1000;
export const checkTtl = (ms) => Math.round(checkNumber("ttlMs", ms, 2000, 86_400_000));
export class Held {
    id;
    epoch;
    ttlMs;
    what;
    renewed;
    isInUse = false;
    isRenewing = false;
    ending = new AbortController();
    changed = new Condition();
    constructor(id, epoch, ttlMs, what, renewed) {
        this.id = id;
        this.epoch = epoch;
        this.ttlMs = ttlMs;
        this.what = what;
        this.renewed = renewed;
    }
    get periodMs() {
        return Math.min(this.ttlMs / 3, LONGEST_PERIOD_MS);
    }
    get hasEnded() {
        return this.ending.signal.aborted;
    }
    get isLost() {
        return this.hasEnded || (this.isInUse && this.renewed.ageMs >= this.ttlMs);
    }
}
function* batchesOf(leases) {
    for (const epoch of new Set(leases.map((held) => held.epoch))) {
        const same = leases.filter((held) => held.epoch === epoch);
        while (same.length)
            yield same.splice(0, MAX_TOGETHER);
    }
}
export class Renewer {
    #link;
    #caller;
    #held = new Set();
    #timer;
    #timerAt = Infinity;
    #chores = new Set();
    #isClosed = false;
    constructor(link, caller) {
        this.#link = link;
        this.#caller = caller;
    }
    checkOpen() {
        if (this.#isClosed)
            throw new Unavailable("the client is closed");
    }
    hold({ lease, epoch }, ttlMs, what, sent) {
        const held = new Held(lease, epoch, ttlMs, what, sent);
        this.#held.add(held);
        if (this.#isClosed)
            void this.release(held);
        else
            this.#lookAgainIn(held.periodMs - sent.ageMs);
        return held;
    }
    async beginUse(held, limit) {
        await held.changed.until(() => held.hasEnded || held.renewed.ageMs < held.ttlMs / 2, limit);
        held.isInUse = !held.hasEnded;
        if (held.isInUse)
            this.#lookAgainIn(held.ttlMs - held.renewed.ageMs);
        return held.isInUse;
    }
    forget(held, why = "has ended") {
        this.#held.delete(held);
        held.ending.abort(new Conflict(`${held.what} ${why}`));
        held.changed.notify();
    }
    async release(held, why = "was released") {
        if (held.hasEnded)
            return;
        this.forget(held, why);
        await this.sendRelease([held.id], held.epoch, held.ttlMs);
    }
    async sendRelease(leases, epoch, ttlMs) {
        const limit = this.#link.deadline({ timeoutMs: Math.min(ttlMs, this.#link.timeoutMs) });
        await this.inBackground(this.#caller.call("Release", { leases, epoch }, limit)).catch((error) => {
            if (!this.#link.isClosed)
                this.#link.report(error);
        });
    }
    inBackground(work) {
        const chore = work.catch(ignore).then(() => this.#chores.delete(chore));
        this.#chores.add(chore);
        return work;
    }
    async obtain(call, signal, giveBack) {
        try {
            return await within({ signal }, this.inBackground(call));
        }
        catch (error) {
            this.inBackground(call.then(giveBack));
            throw error;
        }
    }
    async close() {
        this.#isClosed = true;
        clearTimeout(this.#timer);
        for (const batch of batchesOf([...this.#held])) {
            for (const held of batch)
                this.forget(held, "has ended with its client");
            void this.sendRelease(batch.map(({ id }) => id), batch[0].epoch, this.#link.timeoutMs);
        }
        while (this.#chores.size)
            await Promise.all(this.#chores);
    }
    #lookAgainIn(ms) {
        const at = performance.now() + ms;
        if (at >= this.#timerAt || this.#isClosed)
            return;
        clearTimeout(this.#timer);
        this.#timerAt = at;
        this.#timer = after(ms, () => this.#look());
    }
    #look() {
        const due = [];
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
        for (const batch of batchesOf(due))
            void this.#renew(batch);
        this.#lookAgainIn(nextMs);
    }
    async #renew(batch) {
        const request = { leases: batch.map(({ id }) => id), epoch: batch[0].epoch };
        const timeoutMs = Math.min(...batch.map(({ ttlMs }) => ttlMs / 4), this.#link.timeoutMs);
        const [sent, socket] = [new Moment(), this.#link.socket];
        let [lost, why] = [new Set(), "the cluster has ended it"];
        try {
            const answer = await this.#caller.call("Renew", request, this.#link.deadline({ timeoutMs }));
            lost = new Set(answer.lost);
            for (const held of batch)
                if (!held.isLost)
                    held.renewed = sent;
        }
        catch (thrown) {
            const error = asRaftcastError(thrown);
            if (mayPass(error))
                socket?.end(new Unavailable(`it did not renew a lease in ${timeoutMs} ms`));
            else
                [lost, why] = [new Set(request.leases), error.message];
        }
        for (const held of batch) {
            held.isRenewing = false;
            if (lost.has(held.id) && !held.hasEnded) {
                if (held.isInUse)
                    this.#link.report(new Conflict(`${held.what} was lost: ${why}`));
                this.forget(held, `was lost: ${why}`);
            }
            held.changed.notify();
        }
        const dueMs = Math.min(...batch.map((held) => held.periodMs - held.renewed.ageMs));
        this.#lookAgainIn(Math.max(dueMs, RETRY_MS));
    }
}
function mayPass(error) {
    return [Unavailable, LimitExceeded, InternalError].some((kind) => error instanceof kind);
}
