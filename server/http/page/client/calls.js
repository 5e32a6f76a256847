import { Aborted, errorFromCode, LimitExceeded, Unavailable, } from "./errors.js";
import { KEYED_CALLS } from "./rpcs.js";
import { encodeParams } from "./socket.js";
import { waiting } from "./waiting.js";
const MAX_CALLS = 100_000;
const MAX_WAITING_BYTES = 256 * 1024 * 1024;
const WINDOW_BYTES = 64 * 1024;
const WINDOW_CALLS = 512;
function randomText(bytes) {
    const encoded = btoa(String.fromCharCode(...crypto.getRandomValues(new Uint8Array(bytes))));
    return encoded.replaceAll("+", "-").replaceAll("/", "_").replaceAll("=", "");
}
export const newKey = () => `js-${randomText(15)}`;
function repeatable(method, request) {
    if (method === "CreateToken") {
        return [{ ...request, secret: request.secret || `rct_${randomText(32)}` }];
    }
    if (method !== "Send" && !KEYED_CALLS.has(method))
        return [request];
    const keyed = method === "Send" ? request.envelope : request;
    const idempotencyKey = keyed?.idempotencyKey || newKey();
    const withKey = { ...keyed, idempotencyKey };
    return [method === "Send" ? { ...request, envelope: withKey } : withKey, idempotencyKey];
}
function lanesOf(method, request) {
    if (method === "Send")
        return [`room ${request.envelope?.roomId}`];
    if (!KEYED_CALLS.has(method))
        return [];
    const writes = Array.isArray(request.writes) ? request.writes : [request];
    return writes.filter((each) => each?.project).map((each) => `${each.project}/${each.branch}`);
}
export class Caller {
    #link;
    #all = new Set();
    #waitingBytes = 0;
    #lanes = new Map();
    #ready = new Set();
    #sent = new Set();
    constructor(link) {
        this.#link = link;
    }
    async call(method, request, limit) {
        const [whole, key] = repeatable(method, request);
        const [params, lanes] = [encodeParams(whole), [...new Set(lanesOf(method, request))]];
        if (this.#all.size >= MAX_CALLS || this.#waitingBytes > MAX_WAITING_BYTES) {
            throw new LimitExceeded("a client is limited to 100,000 calls at once, and 256 MiB of them");
        }
        try {
            return await waiting(limit, (resolve, reject) => {
                const call = { method, params, lanes, isAbandoned: false, resolve, reject };
                this.#link.attach(this);
                this.#add(call);
                return () => this.#abandon(call);
            });
        }
        catch (error) {
            if (key && (error instanceof Unavailable || error instanceof Aborted)) {
                error.idempotencyKey = key;
            }
            throw error;
        }
    }
    onConnected() {
        const sent = [...this.#sent];
        this.#sent.clear();
        this.#ready = new Set([...sent, ...this.#ready]);
        for (const call of sent)
            if (call.isAbandoned)
                this.#remove(call);
        this.#flush();
    }
    fail({ code, message }) {
        for (const call of this.#all) {
            this.#remove(call);
            call.reject(errorFromCode(code, message));
        }
    }
    #add(call) {
        this.#all.add(call);
        this.#waitingBytes += call.params.length;
        for (const name of call.lanes) {
            this.#lanes.set(name, (this.#lanes.get(name) ?? new Set()).add(call));
        }
        this.#promote(call);
        if (call.method === "Renew" && this.#link.socket)
            this.#send(call);
        this.#flush();
    }
    #abandon(call) {
        call.isAbandoned = true;
        if (this.#sent.has(call) && this.#link.socket)
            return;
        this.#remove(call);
        queueMicrotask(() => this.#flush());
    }
    #remove(call) {
        if (!this.#all.delete(call))
            return;
        this.#waitingBytes -= call.params.length;
        this.#ready.delete(call);
        this.#sent.delete(call);
        for (const name of call.lanes) {
            const lane = this.#lanes.get(name);
            lane.delete(call);
            const [next] = lane;
            if (next)
                this.#promote(next);
            else
                this.#lanes.delete(name);
        }
    }
    #promote(call) {
        const isFirst = (name) => this.#lanes.get(name)?.values().next().value === call;
        if (!this.#sent.has(call) && call.lanes.every(isFirst))
            this.#ready.add(call);
    }
    #flush() {
        for (const call of this.#ready) {
            const { socket } = this.#link;
            if (!socket)
                return;
            const isFull = socket.unansweredBytes >= WINDOW_BYTES || this.#sent.size >= WINDOW_CALLS;
            if (isFull && this.#sent.size)
                return;
            this.#send(call);
        }
    }
    #send(call) {
        const answered = (settle) => {
            this.#remove(call);
            settle();
            this.#flush();
        };
        this.#ready.delete(call);
        this.#sent.add(call);
        this.#link.socket?.call(call.method, call.params, false, {
            onResult: (result) => answered(() => call.resolve(result)),
            onEnd: (error) => answered(() => call.reject(error)),
        });
    }
}
