import { asRaftcastError, InternalError, LimitExceeded } from "./errors.js";
import { encodeParams } from "./socket.js";
import { backoffMs, Condition, onAbort, } from "./waiting.js";
const MAX_UNREAD_BYTES = 1024 * 1024;
export class Subscription {
    link;
    changed = new Condition();
    isOpen = false;
    isClosed = false;
    error;
    failures = 0;
    #method;
    #stream;
    #retry;
    #stopListening;
    #listener = {
        onConnected: () => this.follow(),
        fail: (error) => {
            if (this.link.isClosed)
                this.discard();
            this.fail(error);
        },
    };
    constructor(link, method) {
        this.link = link;
        this.#method = method;
    }
    async close() {
        this.error = undefined;
        this.discard();
        this.stop();
    }
    [Symbol.asyncDispose]() {
        return this.close();
    }
    async open(options) {
        await this.begin(this.link.deadline(options), () => this.isOpen);
        const abort = (error) => {
            this.discard();
            this.error = error;
            this.stop();
        };
        if (!this.isClosed)
            this.#stopListening = onAbort(options.signal, abort);
        try {
            this.link.deadline(options);
        }
        catch (error) {
            this.stop();
            throw error;
        }
        return this;
    }
    async begin(limit, attempt) {
        try {
            this.link.attach(this.#listener);
            this.follow();
            return await this.changed.until(() => attempt() || this.throwIfFailed(), limit);
        }
        catch (error) {
            this.stop();
            throw error;
        }
    }
    discard() { }
    get unreadBytes() {
        return 0;
    }
    get isFollowing() {
        return this.#stream?.socket.isOpen ?? false;
    }
    throwIfFailed() {
        if (this.error)
            throw this.error;
    }
    follow() {
        const { socket } = this.link;
        if (!socket || this.isFollowing || this.isClosed || this.#retry !== undefined)
            return;
        if (this.unreadBytes > MAX_UNREAD_BYTES / 2)
            return;
        try {
            const id = socket.call(this.#method, encodeParams(this.request()), true, {
                onResult: (notice, size) => this.#receive(notice, size),
                onEnd: (error) => this.onError(error ?? new InternalError("a stream ended without cause")),
            });
            this.#stream = { socket, id };
        }
        catch (error) {
            this.fail(asRaftcastError(error));
        }
    }
    cancel() {
        this.#stream?.socket.cancel(this.#stream.id);
        this.#stream = undefined;
    }
    onError(error) {
        if (error instanceof InternalError || error instanceof LimitExceeded)
            this.retryLater(error);
        else
            this.fail(error);
    }
    retryLater(error) {
        if (!this.isOpen)
            return this.fail(error);
        this.cancel();
        this.#retry = setTimeout(() => {
            this.#retry = undefined;
            this.follow();
        }, backoffMs(this.failures++));
        this.link.report(error);
    }
    fail(error) {
        this.error = error;
        this.stop();
    }
    stop() {
        this.isClosed = true;
        this.link.detach(this.#listener);
        this.cancel();
        clearTimeout(this.#retry);
        this.#stopListening?.();
        this.changed.notify();
    }
    #receive(notice, size) {
        try {
            this.onNotice(notice, size);
        }
        catch (error) {
            this.onError(asRaftcastError(error));
        }
        this.changed.notify();
        if (this.unreadBytes > MAX_UNREAD_BYTES)
            this.cancel();
        this.follow();
    }
}
export class Feed extends Subscription {
    #unread = [];
    #unreadBytes = 0;
    [Symbol.asyncIterator]() {
        return this;
    }
    next({ signal } = {}) {
        return this.changed.until(() => this.#take(), { signal });
    }
    async return() {
        await this.close();
        return { done: true, value: undefined };
    }
    get firstUnread() {
        return this.#unread[0]?.item;
    }
    get unreadBytes() {
        return this.#unreadBytes;
    }
    add(items, size) {
        const share = Math.ceil(size / items.length);
        for (const item of items) {
            this.#unread.push({ item, size: share });
            this.#unreadBytes += share;
        }
    }
    discard(isKept = () => false) {
        this.#unread = this.#unread.filter(({ item }) => isKept(item));
        this.#unreadBytes = this.#unread.reduce((total, { size }) => total + size, 0);
    }
    #take() {
        for (let first; (first = this.#unread.shift());) {
            this.#unreadBytes -= first.size;
            const value = this.yieldFor(first.item);
            if (!this.isFollowing)
                queueMicrotask(() => this.follow());
            if (value)
                return { done: false, value };
        }
        this.throwIfFailed();
        return this.isClosed ? { done: true, value: undefined } : undefined;
    }
}
export class Wait extends Subscription {
    #request;
    #answer;
    constructor(link, method, request) {
        super(link, method);
        this.#request = request;
        this.isOpen = true;
    }
    answer(limit) {
        return this.begin(limit, () => this.#answer);
    }
    request() {
        return this.#request;
    }
    onNotice(notice) {
        if (!Object.values(notice).some(Boolean))
            return;
        this.#answer = notice;
        this.stop();
    }
}
