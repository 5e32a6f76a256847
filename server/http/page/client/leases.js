import { Conflict } from "./errors.js";
import { checkTtl } from "./renewer.js";
import { Wait } from "./subscription.js";
import { checkNumber, Moment } from "./waiting.js";
export class Lease {
    id;
    epoch;
    signal;
    #held;
    #renewer;
    constructor(held, renewer) {
        this.id = held.id;
        this.epoch = held.epoch;
        this.signal = held.ending.signal;
        this.#held = held;
        this.#renewer = renewer;
    }
    get isLost() {
        return this.#held.isLost;
    }
    release() {
        return this.#renewer.release(this.#held);
    }
    [Symbol.asyncDispose]() {
        return this.release();
    }
}
export class Lock extends Lease {
    name;
    constructor(held, renewer, name) {
        super(held, renewer);
        this.name = name;
    }
    get fence() {
        return this.id;
    }
}
export class Leasing {
    #link;
    #caller;
    #renewer;
    constructor(link, caller, renewer) {
        this.#link = link;
        this.#caller = caller;
        this.#renewer = renewer;
    }
    async lease({ ttlMs = 10_000, ...options }) {
        const request = { ttlMs: checkTtl(ttlMs) };
        const ask = () => this.#caller.call("Lease", request, this.#unabortable(options));
        const held = await this.#acquire("a lease", ttlMs, options, ask, async () => true);
        return new Lease(held, this.#renewer);
    }
    async lock(name, { ttlMs = 10_000, waitMs = 30_000, ...options }) {
        const request = { name, ttlMs: checkTtl(ttlMs), wait: checkNumber("waitMs", waitMs, 0) > 0 };
        const [what, overAt] = [`the lock ${JSON.stringify(name)}`, performance.now() + waitMs];
        const stillHeld = new Conflict(`${what} is still held after ${waitMs} ms`);
        const timedOut = () => (this.#link.socket ? stillHeld : this.#link.timedOut(waitMs));
        const ask = () => this.#caller.call("Lock", request, this.#unabortable(options));
        const held = await this.#acquire(what, ttlMs, options, ask, async ({ lease, epoch, held }) => {
            if (held)
                return true;
            const limit = { signal: options.signal, ms: overAt - performance.now(), timedOut };
            try {
                await new Wait(this.#link, "WaitForLock", { name, lease, epoch }).answer(limit);
                return true;
            }
            catch (error) {
                if (error instanceof Conflict && error !== stillHeld)
                    return false;
                throw error;
            }
        });
        return new Lock(held, this.#renewer, name);
    }
    #unabortable(options) {
        this.#link.deadline(options);
        return this.#link.deadline({ timeoutMs: options.timeoutMs });
    }
    async #acquire(what, ttlMs, options, ask, waitForTurn) {
        const renewer = this.#renewer;
        const giveBack = ({ lease, epoch }) => renewer.sendRelease([lease], epoch, ttlMs);
        for (;;) {
            renewer.checkOpen();
            const sent = new Moment();
            const granted = await renewer.obtain(ask(), options.signal, giveBack);
            const held = renewer.hold(granted, ttlMs, what, sent);
            try {
                const hasTurn = await waitForTurn(granted);
                if (hasTurn && (await renewer.beginUse(held, this.#link.deadline(options))))
                    return held;
                renewer.forget(held);
            }
            catch (error) {
                void renewer.release(held);
                throw error;
            }
        }
    }
}
