import { Acks } from "./acks.js";
import { Caller } from "./calls.js";
import { ValidationError } from "./errors.js";
import { Link } from "./link.js";
import { Renewer } from "./renewer.js";
import { checkNumber, ignore, waiting, within } from "./waiting.js";
export const MAX_PAGE = 1000;
const CLOSE_MS = 5000;
const STATUS_OVER_HTTP_MS = 700;
const STREAMS = /^(Watch|WaitFor|Subscribe$|Backup$)/;
export class BaseClient {
    link;
    caller;
    acks;
    renewer;
    workers = new Set();
    #closing;
    constructor(endpoints, options = {}) {
        this.link = new Link(endpoints, options);
        this.caller = new Caller(this.link);
        this.acks = new Acks(this.link, this.caller);
        this.renewer = new Renewer(this.link, this.caller);
    }
    async call(method, request = {}, options = {}) {
        if (STREAMS.test(method))
            throw new ValidationError(`${method} is a stream, and no call`);
        return this.caller.call(method, request, this.link.deadline(options));
    }
    async status(options = {}) {
        const over = new AbortController();
        try {
            return await waiting(this.link.deadline(options), (resolve, reject) => {
                const asking = this.caller.call("Status", {}, { signal: over.signal });
                asking.then((status) => this.link.learn(status)).then(resolve, reject);
                const timer = setTimeout(() => {
                    if (!this.link.socket)
                        this.link.statusWithoutQuorum(over.signal).then(resolve, ignore);
                }, STATUS_OVER_HTTP_MS);
                return () => clearTimeout(timer);
            });
        }
        finally {
            over.abort();
        }
    }
    close() {
        return (this.#closing ??= this.#close());
    }
    [Symbol.asyncDispose]() {
        return this.close();
    }
    request(method, { signal, timeoutMs, ...request }) {
        return this.call(method, request, { signal, timeoutMs });
    }
    async pages(method, { signal, timeoutMs, ...first }, most, follow) {
        const [deadline, found] = [this.link.deadline({ signal, timeoutMs }), []];
        checkNumber("limit", most, 1);
        for (let request = first;;) {
            if ("limit" in first)
                request = { ...request, limit: Math.min(most - found.length, MAX_PAGE) };
            const [items, next] = follow(await this.caller.call(method, request, deadline));
            for (const item of items)
                found.push(item);
            if (!next || found.length >= most)
                return found;
            request = { ...request, ...next };
        }
    }
    async #close() {
        for (const worker of this.workers)
            worker.stop();
        const finishing = Promise.all([this.renewer.close(), this.acks.flush(CLOSE_MS)]);
        await within({ ms: CLOSE_MS }, finishing).catch(ignore);
        this.link.close();
    }
}
