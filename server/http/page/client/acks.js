import { Condition, ignore } from "./waiting.js";
const SLOW_HANDLER_MS = 2;
const STARVED_MS = 100;
export class Acks {
    isStarved = false;
    #link;
    #caller;
    #waiting = new Map();
    #isSending = false;
    #batchesSent = 0;
    #sent = new Condition();
    #firstAt = 0;
    #lastAt = 0;
    constructor(link, caller) {
        this.#link = link;
        this.#caller = caller;
    }
    add(room, epoch, seq) {
        const now = performance.now();
        if (!this.#firstAt) {
            this.#firstAt = now;
            setTimeout(() => this.#onTurn());
        }
        else if (now > this.#lastAt + SLOW_HANDLER_MS || now > this.#firstAt + STARVED_MS) {
            this.isStarved = Boolean(this.#link.socket);
        }
        this.#lastAt = now;
        const key = `${epoch} ${room}`;
        this.#waiting.set(key, { room, epoch, seq: Math.max(seq, this.#waiting.get(key)?.seq ?? 0) });
        if (!this.#isSending)
            void this.#send();
    }
    async flush(ms, { signal } = {}) {
        const last = this.#batchesSent + Number(this.#isSending) + Number(this.#waiting.size > 0);
        await this.#sent.until(() => this.#batchesSent >= last, { ms, signal }).catch(ignore);
    }
    #onTurn() {
        [this.#firstAt, this.isStarved] = [0, false];
    }
    async #send() {
        this.#isSending = true;
        while (this.#waiting.size) {
            const batch = [...this.#waiting.values()];
            this.#waiting.clear();
            await Promise.all(batch.map((request) => this.#sendOne(request)));
            this.#batchesSent++;
            this.#sent.notify();
        }
        this.#isSending = false;
    }
    async #sendOne(request) {
        await this.#caller.call("Ack", request, this.#link.deadline({})).catch((error) => {
            if (!this.#link.isClosed)
                this.#link.report(error);
        });
    }
}
