import { Aborted, ValidationError } from "./errors.js";
const LONGEST_TIMER_MS = 2 ** 31 - 1;
export function checkNumber(what, value, least, most = Infinity) {
    if (typeof value === "number" && value >= least && value <= most)
        return value;
    const range = most === Infinity ? `at least ${least}` : `from ${least} to ${most}`;
    throw new ValidationError(`${what} must be a number, ${range}`);
}
export function refuseOthers(others) {
    const [name] = Object.entries(others).find(([, value]) => value !== undefined) ?? [];
    if (name !== undefined)
        throw new ValidationError(`there is no option ${JSON.stringify(name)}`);
}
export function checkSignal(signal) {
    if (signal && typeof signal.addEventListener !== "function") {
        throw new ValidationError("signal must be an AbortSignal");
    }
    if (signal?.aborted)
        throw new Aborted(signal.reason);
}
export const after = (ms, act) => setTimeout(act, Math.max(ms, 0));
export function onAbort(signal, act) {
    const listener = () => act(new Aborted(signal?.reason));
    signal?.addEventListener("abort", listener, { once: true });
    return () => signal?.removeEventListener("abort", listener);
}
export function waiting({ signal, ms = Infinity, timedOut }, start) {
    return new Promise((resolve, reject) => {
        checkSignal(signal);
        let isOver = false;
        let stop;
        const ending = (settle) => (value) => {
            if (isOver)
                return;
            isOver = true;
            clearTimeout(timer);
            stopListening();
            settle(value);
            stop?.();
        };
        const fail = ending(reject);
        const timer = ms > LONGEST_TIMER_MS ? undefined : after(ms, () => fail(timedOut?.()));
        const stopListening = onAbort(signal, fail);
        try {
            stop = start(ending(resolve), fail);
            if (isOver)
                stop?.();
        }
        catch (error) {
            fail(error);
        }
    });
}
export function within(limit, work) {
    work.catch(ignore);
    return waiting(limit, (resolve, reject) => void work.then(resolve, reject));
}
export function ignore() { }
export class Condition {
    #waiters = new Set();
    until(attempt, limit = {}) {
        return waiting(limit, (resolve, reject) => {
            const waiter = () => {
                try {
                    const result = attempt();
                    if (result)
                        resolve(result);
                }
                catch (error) {
                    reject(error);
                }
            };
            this.#waiters.add(waiter);
            waiter();
            return () => void this.#waiters.delete(waiter);
        });
    }
    notify() {
        for (const waiter of this.#waiters)
            waiter();
    }
}
export class Moment {
    #monotonic = performance.now();
    #wall = Date.now();
    get ageMs() {
        return Math.max(performance.now() - this.#monotonic, Date.now() - this.#wall);
    }
}
export const SHORTEST_BACKOFF_MS = 500;
const LONGEST_BACKOFF_MS = 30_000;
export function backoffMs(failures) {
    const ceiling = Math.min(SHORTEST_BACKOFF_MS * 2 ** failures, LONGEST_BACKOFF_MS);
    return Math.max(SHORTEST_BACKOFF_MS, (ceiling * (1 + Math.random())) / 2);
}
