import { asRaftcastError, errorFromCode, LimitExceeded, RaftcastError, Unauthenticated, Unavailable, } from "./errors.js";
import { parse, stringify } from "./json.js";
import { Moment } from "./waiting.js";
import { openWebSocket } from "./web-socket.js";
const MAX_PARAMS_BYTES = 2 * 1024 * 1024 - 256;
const TICK_MS = 1000;
const SILENCE_MS = 4000;
const SLOWEST_BYTES_PER_MS = 25;
const HELLO_MS = 10_000;
const PING_ID = 0;
const NO_CALLS = "there is no frame of type 'call'";
export function encodeParams(params) {
    const text = stringify(params);
    const mayBeTooLarge = text.length > MAX_PARAMS_BYTES / 3;
    if (mayBeTooLarge && new TextEncoder().encode(text).length > MAX_PARAMS_BYTES) {
        throw new LimitExceeded("a request is limited to 2 MiB as JSON");
    }
    return text;
}
export class Socket {
    endpoint;
    epoch = "";
    identity = "";
    isOpen = false;
    wasSilent = false;
    unansweredBytes = 0;
    #owner;
    #socket;
    #drop;
    #routes = new Map();
    #lastId = PING_ID;
    #hasEnded = false;
    #started = new Moment();
    #heardAt = performance.now();
    #asked = { at: new Moment(), ticks: 0 };
    #patienceMs;
    #keepaliveMs = 30_000;
    #ticker;
    constructor(endpoint, owner, earlierSilences) {
        this.endpoint = endpoint;
        this.#owner = owner;
        this.#patienceMs = SILENCE_MS * 2 ** earlierSilences;
        const flags = { manualAck: true, skipBacklog: true };
        const hello = stringify({ type: "hello", token: owner.token, ...flags });
        [this.#socket, this.#drop] = openWebSocket(`${endpoint.replace(/^http/, "ws")}ws`);
        const socket = this.#socket;
        socket.onopen = () => socket.send(hello);
        socket.onmessage = ({ data }) => {
            try {
                this.#receive(data);
            }
            catch (error) {
                this.end(asRaftcastError(error));
            }
        };
        socket.onerror = socket.onclose = () => this.end(new Unavailable(this.isOpen ? "the connection was lost" : "it cannot be reached"));
        this.#ticker = setInterval(() => this.#tick(), TICK_MS);
    }
    call(method, params, isStream, route) {
        const id = ++this.#lastId;
        this.#routes.set(id, { route, isStream, size: params.length });
        this.unansweredBytes += params.length;
        this.#send(`{"type":"call","id":${id},"method":${JSON.stringify(method)},"params":${params}}`);
        return id;
    }
    cancel(id) {
        const open = this.#routes.get(id);
        if (!open)
            return;
        this.unansweredBytes -= open.size;
        this.#routes.delete(id);
        this.#send(`{"type":"cancel","id":${id}}`);
    }
    end(error) {
        if (this.#hasEnded)
            return;
        this.#hasEnded = true;
        this.isOpen = false;
        this.#routes.clear();
        clearInterval(this.#ticker);
        this.#drop();
        this.#owner.onEnd(this, error);
    }
    #send(text) {
        if (this.#socket.readyState === WebSocket.OPEN)
            this.#socket.send(text);
    }
    #receive(text) {
        this.#heardAt = performance.now();
        this.#asked = undefined;
        const frame = parse(text, this.#owner.rawNumbers);
        if (frame.type === "welcome") {
            this.epoch = frame.epoch;
            this.identity = frame.identity.id;
            this.#keepaliveMs = frame.keepaliveMs;
            this.isOpen = true;
            this.#owner.onWelcome(this);
        }
        else if (frame.type === "auth_error") {
            const wasFrozen = !this.isOpen && this.#started.ageMs >= HELLO_MS;
            throw new (wasFrozen ? Unavailable : Unauthenticated)(frame.reason);
        }
        else if (frame.type === "error") {
            const error = errorFromCode(frame.code, frame.reason);
            if (error instanceof Unavailable || !this.isOpen)
                throw error;
            if (frame.reason === NO_CALLS)
                throw new Unavailable("it must be upgraded for this client");
            if (frame.tryAnotherNode && this.#owner.mayLeaveFullNode())
                throw new Unavailable(frame.reason);
            if (frame.id === undefined)
                this.#owner.report(error);
            else
                this.#routeOf(frame.id, true)?.onEnd(error);
        }
        else if (frame.type === "result") {
            this.#routeOf(frame.id, false)?.onResult(frame.result, text.length);
        }
        else if (frame.type === "end") {
            this.#routeOf(frame.id, true)?.onEnd();
        }
    }
    #routeOf(id, isLast) {
        const open = this.#routes.get(id);
        if (!open)
            return undefined;
        this.unansweredBytes -= open.size;
        open.size = 0;
        if (isLast || !open.isStream)
            this.#routes.delete(id);
        return open.route;
    }
    #tick() {
        if (!this.#asked) {
            if (performance.now() - this.#heardAt < SILENCE_MS)
                return;
            this.#asked = { at: new Moment(), ticks: 0 };
            this.#send(`{"type":"ping","id":${PING_ID}}`);
            return;
        }
        const patienceMs = this.#patienceMs + this.unansweredBytes / SLOWEST_BYTES_PER_MS;
        const mostMs = Math.max(2 * this.#keepaliveMs, SILENCE_MS);
        if (++this.#asked.ticks > 1 && this.#asked.at.ageMs >= Math.min(patienceMs, mostMs)) {
            this.wasSilent = this.isOpen;
            this.end(new Unavailable("it does not answer"));
        }
    }
}
