import { Endpoints } from "./endpoints.js";
import { asRaftcastError, describe, errorFromCode, InternalError, Unavailable, } from "./errors.js";
import { parse } from "./json.js";
import { Socket } from "./socket.js";
import { backoffMs, checkNumber, checkSignal, Condition, ignore, refuseOthers, SHORTEST_BACKOFF_MS, within, } from "./waiting.js";
const DEFAULT_TIMEOUT_MS = 30_000;
const MAX_RETRY_MS = 5 * 60_000;
const PROBE_MS = 4000;
const STABLE_MS = 1000;
const DISCOVERY_MS = 60_000;
const MAX_SILENCES = 4;
export class Link {
    socket;
    epoch = "";
    identity = "";
    timeoutMs;
    #options;
    #endpoints;
    #listeners = new Set();
    #lastGood = "";
    #current;
    #silences = 0;
    #isRunning = false;
    #hasNewWork = false;
    #changed = new Condition();
    #closing = new AbortController();
    constructor(endpoints, options) {
        const { token, timeoutMs, discover, onError, rawNumbers, ...others } = options;
        refuseOthers(others);
        this.#options = { token, discover, onError, rawNumbers };
        this.#endpoints = new Endpoints(endpoints, discover ?? true);
        this.timeoutMs = timeoutMs ?? DEFAULT_TIMEOUT_MS;
        this.deadline({});
    }
    get isClosed() {
        return this.#closing.signal.aborted;
    }
    deadline(options, mostMs = MAX_RETRY_MS) {
        const { signal, timeoutMs = this.timeoutMs, ...others } = options;
        refuseOthers(others);
        const endsAt = performance.now() + checkNumber("timeoutMs", timeoutMs, 1, mostMs);
        checkSignal(signal);
        return {
            signal,
            get ms() {
                return endsAt - performance.now();
            },
            timedOut: () => this.timedOut(timeoutMs),
        };
    }
    timedOut(ms) {
        const causes = this.#endpoints.explainFailures() || "the node has not answered";
        return new Unavailable(`no answer from the cluster in ${Math.round(ms)} ms (${causes})`);
    }
    attach(listener) {
        if (this.isClosed)
            throw new Unavailable("the client is closed");
        this.#listeners.add(listener);
        if (!this.#isRunning)
            void this.#run();
        this.wake();
    }
    detach(listener) {
        this.#listeners.delete(listener);
    }
    wake() {
        this.#hasNewWork = true;
        this.#changed.notify();
    }
    report(error) {
        Promise.resolve(error)
            .then(this.#options.onError ?? ((each) => console.warn(`raftcast: ${each.message}`)))
            .catch((thrown) => console.error(`raftcast: ${error.message}; onError threw`, thrown));
    }
    learn(status) {
        if (this.socket)
            this.#endpoints.learn(this.socket.endpoint, status);
        return status;
    }
    async statusWithoutQuorum(signal) {
        const { token } = this.#options;
        const headers = token ? { Authorization: `Bearer ${encodeURIComponent(token)}` } : undefined;
        signal = AbortSignal.any([signal, this.#closing.signal]);
        const ask = async (endpoint) => {
            await this.#endpoints.probe(endpoint, signal);
            const response = await fetch(`${endpoint}v1/status`, { headers, signal, redirect: "error" });
            const body = parse(await response.text());
            if (!response.ok)
                throw errorFromCode(body.code, body.reason);
            return body;
        };
        return Promise.any(this.#endpoints.inOrder().map(ask));
    }
    close() {
        const error = new Unavailable("the client was closed");
        this.#closing.abort();
        this.#failAll(error);
        this.#current?.end(error);
        this.#changed.notify();
    }
    async #run() {
        this.#isRunning = true;
        const online = () => this.wake();
        globalThis.addEventListener?.("online", online);
        let refusal;
        try {
            await this.#keepConnected();
        }
        catch (error) {
            refusal = asRaftcastError(error);
        }
        globalThis.removeEventListener?.("online", online);
        this.#isRunning = false;
        if (refusal)
            this.#failAll(refusal);
    }
    async #keepConnected() {
        for (let failedRounds = 0; !this.isClosed;) {
            let wasStable = false;
            for (const endpoint of this.#endpoints.inOrder(this.#lastGood)) {
                if (this.isClosed)
                    return;
                if ((wasStable = (await this.#use(endpoint)) >= STABLE_MS))
                    break;
            }
            if (wasStable || this.isClosed) {
                failedRounds = 0;
                continue;
            }
            if (failedRounds === 1) {
                const causes = this.#endpoints.explainFailures();
                this.report(new Unavailable(`no node is available; still trying (${causes})`));
            }
            const restMs = backoffMs(failedRounds++) - SHORTEST_BACKOFF_MS;
            this.#hasNewWork = false;
            await this.#changed.until(() => this.isClosed, { ms: SHORTEST_BACKOFF_MS }).catch(ignore);
            await this.#changed
                .until(() => this.isClosed || this.#hasNewWork, { ms: restMs })
                .catch(ignore);
        }
    }
    async #use(endpoint) {
        let connectedAt;
        let discovery;
        try {
            await this.#probe(endpoint);
            if (this.isClosed)
                return 0;
            await this.#carry(endpoint, (socket) => {
                this.#endpoints.checkEpoch(endpoint, socket.epoch);
                connectedAt = performance.now();
                discovery = setInterval(() => {
                    this.#silences = 0;
                    this.#discover(socket);
                }, DISCOVERY_MS);
                this.#adopt(socket);
            });
        }
        catch (thrown) {
            const error = thrown instanceof DOMException ? new Unavailable(describe(thrown)) : thrown;
            if (!(error instanceof Unavailable || error instanceof InternalError))
                throw error;
            this.#endpoints.onFailure(endpoint, error);
        }
        finally {
            clearInterval(discovery);
        }
        return connectedAt === undefined ? 0 : performance.now() - connectedAt;
    }
    async #probe(endpoint) {
        const [over, timedOut] = [new AbortController(), () => new Unavailable("it does not answer")];
        const limit = { signal: this.#closing.signal, ms: PROBE_MS, timedOut };
        await within(limit, this.#endpoints.probe(endpoint, over.signal)).finally(() => over.abort());
    }
    #carry(endpoint, onWelcome) {
        return new Promise((_, reject) => {
            const owner = {
                token: this.#options.token,
                rawNumbers: this.#options.rawNumbers ?? false,
                onWelcome,
                onEnd: (socket, error) => {
                    this.socket = this.#current = undefined;
                    if (socket.wasSilent)
                        this.#silences = Math.min(this.#silences + 1, MAX_SILENCES);
                    reject(error);
                },
                mayLeaveFullNode: () => this.#endpoints.mayLeaveFullNode(),
                report: (error) => this.report(error),
            };
            this.#current = new Socket(endpoint, owner, this.#silences);
        });
    }
    #adopt(socket) {
        this.socket = socket;
        this.#lastGood = socket.endpoint;
        ({ epoch: this.epoch, identity: this.identity } = socket);
        this.#endpoints.onConnected();
        this.#discover(socket);
        for (const listener of [...this.#listeners])
            listener.onConnected();
    }
    #discover(socket) {
        if (this.#options.discover === false)
            return;
        socket.call("Status", "{}", false, {
            onResult: (status) => this.learn(status),
            onEnd: ignore,
        });
    }
    #failAll(error) {
        const listeners = [...this.#listeners];
        this.#listeners.clear();
        for (const listener of listeners)
            listener.fail(error);
    }
}
