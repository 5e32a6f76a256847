import { errorFromCode, NotFound, Unavailable, VersionPruned, } from "./errors.js";
import { Subscription } from "./subscription.js";
import { checkNumber, ignore } from "./waiting.js";
import { VersionCursor } from "./watch.js";
export function notFound({ project, branch }, version) {
    const name = JSON.stringify(`${project}/${branch}`);
    return version ? `${name} was deleted in version ${version}` : `there is no document ${name}`;
}
export class Mirror extends Subscription {
    #cursor;
    #missingOk;
    #shown = { data: new Map() };
    #loading = { data: new Map() };
    #version = 0;
    #epoch = "";
    #removedAt = 0;
    #newest = { version: Infinity };
    constructor(link, template, missingOk) {
        super(link, "Watch");
        this.#cursor = new VersionCursor({ ...template, snapshot: true });
        this.#missingOk = missingOk;
    }
    get version() {
        return this.#version;
    }
    get epoch() {
        return this.#epoch;
    }
    get removed() {
        return this.#removedAt > 0;
    }
    get isStale() {
        return !this.isFollowing || this.#received < this.#newest.version;
    }
    get(key) {
        return this.#shown.data.get(key);
    }
    has(key) {
        return this.#shown.data.has(key);
    }
    snapshot() {
        const { data, file } = this.#shown;
        const sorted = Object.fromEntries([...data.keys()].sort().map((key) => [key, data.get(key)]));
        const removed = this.removed && this.#version === this.#removedAt;
        return {
            version: this.#version,
            epoch: this.#epoch,
            data: sorted,
            removed,
            ...(file && { file }),
        };
    }
    updates({ signal } = {}) {
        let [seen, isOver] = ["", false];
        const end = { done: true, value: undefined };
        const take = () => {
            const now = `${this.#epoch} ${this.#version}`;
            if (isOver)
                return end;
            if (seen === now)
                return this.throwIfFailed() ?? (this.isClosed ? end : undefined);
            seen = now;
            return { done: false, value: this.snapshot() };
        };
        return {
            next: () => this.changed.until(take, { signal }),
            return: async () => {
                isOver = true;
                this.changed.notify();
                return end;
            },
            [Symbol.asyncIterator]() {
                return this;
            },
        };
    }
    async waitFor(version, options = {}) {
        checkNumber("the version", version, 0);
        await this.changed.until(() => {
            const isOfAnotherCluster = this.#cursor.epoch !== this.link.epoch || this.#isReloading;
            if (this.#received >= version && !isOfAnotherCluster)
                return true;
            this.throwIfFailed();
            if (this.isClosed)
                throw new Unavailable("the mirror was closed");
            return false;
        }, this.link.deadline(options, Infinity));
    }
    request() {
        this.#newest = { version: Infinity };
        return this.#cursor.request(this.link.epoch);
    }
    onNotice(notice) {
        const [wasOpen, wasRemovedAt] = [this.isOpen, this.#removedAt];
        if (notice.watching) {
            this.#cursor.epoch = notice.watching.epoch;
            this.#loading = { data: new Map() };
            if (this.#cursor.version !== undefined)
                this.#askForNewest();
        }
        else if (notice.snapshot) {
            this.#load(notice.snapshot);
        }
        else if (notice.snapshotRequired) {
            this.#reload();
        }
        else if (this.#cursor.version !== undefined) {
            for (const change of this.#cursor.advance(notice))
                this.#apply(change);
            if (this.#cursor.version !== this.#removedAt)
                this.#moveTo(this.#cursor.version);
            if (notice.keepalive && this.#newest.version === Infinity)
                this.#askForNewest();
            this.failures = 0;
        }
        if (wasOpen && this.#removedAt && this.#removedAt !== wasRemovedAt) {
            const cause = notFound(this.#cursor.template, this.#removedAt);
            this.link.report(new NotFound(`${cause}: the mirror keeps version ${this.#version}`));
        }
    }
    onError(error) {
        if (error instanceof VersionPruned && this.#cursor.version !== undefined)
            this.#reload();
        else if (error instanceof VersionPruned || error instanceof NotFound)
            this.retryLater(error);
        else
            super.onError(error);
    }
    fail(error) {
        if (this.isOpen && !this.link.isClosed) {
            const reason = `a mirror has stopped following changes: ${error.message}`;
            this.link.report(errorFromCode(error.code, reason));
        }
        super.fail(error);
    }
    get #received() {
        return Math.max(this.#version, this.#removedAt);
    }
    get #isReloading() {
        return this.#cursor.version === undefined && this.#cursor.epoch !== this.#epoch;
    }
    #reload() {
        this.#cursor.version = undefined;
        this.cancel();
        this.follow();
    }
    #askForNewest() {
        const [newest, { project, branch }] = [this.#newest, this.#cursor.template];
        this.link.socket?.call("Get", JSON.stringify({ project, branch, key: "-" }), false, {
            onResult: ({ version }) => (newest.version = version),
            onEnd: ignore,
        });
    }
    #moveTo(version) {
        if (this.#removedAt)
            [this.#shown, this.#removedAt] = [{ data: new Map() }, 0];
        [this.#version, this.#epoch] = [version, this.#cursor.epoch];
    }
    #apply({ version, changed, deleted, removed, file, fileDropped }) {
        this.#moveTo(removed ? version - 1 : version);
        if (removed) {
            this.#removedAt = version;
            return;
        }
        for (const [key, value] of Object.entries(changed))
            this.#shown.data.set(key, value);
        for (const key of deleted)
            this.#shown.data.delete(key);
        if (file || fileDropped)
            this.#shown.file = file;
    }
    #load({ version, data, file, last, removed }) {
        for (const [key, value] of Object.entries(data))
            this.#loading.data.set(key, value);
        this.#loading.file ??= file;
        if (!last)
            return;
        const keepsValues = removed && this.isOpen;
        if ((removed || !version) && !this.#missingOk && !keepsValues) {
            throw new NotFound(`${notFound(this.#cursor.template, version)}; missingOk allows that`);
        }
        if (!keepsValues) {
            [this.#shown, this.#version, this.#epoch] = [this.#loading, version, this.#cursor.epoch];
        }
        this.#loading = { data: new Map() };
        this.#cursor.version = this.#newest.version = version;
        this.#removedAt = removed ? version : 0;
        [this.isOpen, this.failures] = [true, 0];
    }
}
