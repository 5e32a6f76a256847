import { Unavailable, ValidationError } from "./errors.js";
import { ignore } from "./waiting.js";
const LOOPBACK = /^(127(\.\d+){3}|localhost|\[::1\])$/;
const ADVERTISED = 8;
const FULL_MS = 30_000;
function parseEndpoint(given) {
    const text = String(given).trim().replace(/^ws/i, "http");
    const url = /^https?:\/\//i.test(text) && URL.canParse(text) ? new URL(text) : undefined;
    if (!url || url.username || url.password || url.search || url.hash) {
        throw new ValidationError("an endpoint is the address of a node's HTTP port, such as ws://127.0.0.1:7411");
    }
    return url.href.replace(/\/*$/, "/");
}
export class Endpoints {
    #given;
    #discover;
    #advertised = [];
    #epoch = "";
    #failures = new Map();
    #leftFullAt = [];
    constructor(given, discover) {
        this.#given = [given].flat().map(parseEndpoint);
        this.#discover = discover;
        if (!this.#given.length)
            throw new ValidationError("at least one endpoint is needed");
    }
    inOrder(after = "") {
        const known = [...new Set([...this.#given, ...this.#advertised])];
        const start = known.indexOf(after) + 1;
        return [...known.slice(start), ...known.slice(0, start)];
    }
    learn(source, { epoch, nodes }) {
        if (!this.#discover)
            return;
        const from = new URL(source);
        const urls = nodes
            .map(({ httpAddress }) => `${from.protocol}//${httpAddress}`)
            .filter((text) => URL.canParse(text))
            .map((text) => new URL(text));
        if (from.pathname !== "/" || !urls.some((url) => url.port === from.port))
            return;
        for (const url of urls)
            if (LOOPBACK.test(url.hostname))
                url.hostname = from.hostname;
        const found = urls.map((url) => `${url.origin}/`);
        const isPartial = epoch === this.#epoch && urls.length < nodes.length;
        const all = new Set([...found, ...(isPartial ? this.#advertised : [])]);
        this.#advertised = [...all].slice(0, ADVERTISED);
        this.#epoch = epoch;
    }
    checkEpoch(endpoint, epoch) {
        if (!this.#given.includes(endpoint) && epoch !== this.#epoch) {
            throw new Unavailable("it belongs to another cluster");
        }
    }
    async probe(endpoint, signal) {
        if (this.#given.includes(endpoint))
            return;
        const response = await fetch(`${endpoint}readyz`, { signal, redirect: "error" }).catch(() => {
            throw new Unavailable("it cannot be reached");
        });
        response.body?.cancel().catch(ignore);
        this.checkEpoch(endpoint, response.headers.get("Raftcast-Epoch"));
    }
    mayLeaveFullNode() {
        const now = performance.now();
        this.#leftFullAt = this.#leftFullAt.filter((at) => now - at < FULL_MS);
        return this.#leftFullAt.length < this.inOrder().length - 1 && this.#leftFullAt.push(now) > 0;
    }
    onConnected() {
        this.#failures.clear();
    }
    onFailure(endpoint, error) {
        this.#failures.set(endpoint, error.message);
    }
    explainFailures() {
        return [...this.#failures].map(([each, why]) => `${new URL(each).host}: ${why}`).join("; ");
    }
}
