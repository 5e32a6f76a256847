import { InternalError } from "./errors.js";
import { Feed } from "./subscription.js";
export class VersionCursor {
    template;
    version;
    epoch = "";
    constructor(template) {
        this.template = template;
    }
    request(currentEpoch) {
        const request = { ...this.template, acceptRemoved: true };
        if (this.version === undefined)
            return request;
        const epoch = this.epoch || currentEpoch;
        return { ...request, snapshot: false, afterVersion: this.version, epoch };
    }
    advance({ changes, keepalive }) {
        const reached = (changes ?? keepalive)?.version;
        if (reached === undefined || this.version === undefined)
            return [];
        let last = this.version;
        const fresh = changes?.changes.filter(({ version }) => version > last) ?? [];
        for (const { version } of fresh) {
            if (version <= last || (version > last + 1 && !this.template.prefix)) {
                throw new InternalError(`version ${version} arrived after ${last}`);
            }
            last = version;
        }
        if (reached > last && !this.template.prefix) {
            throw new InternalError(`versions ${last + 1} to ${reached} did not arrive`);
        }
        this.version = Math.max(last, reached);
        return fresh;
    }
}
export class Watch extends Feed {
    #cursor;
    constructor(link, { afterVersion, epoch = "", ...template }) {
        super(link, "Watch");
        this.#cursor = new VersionCursor(template);
        this.#cursor.version = afterVersion;
        this.#cursor.epoch = epoch;
    }
    get version() {
        const next = this.firstUnread;
        return next ? next.version - 1 : (this.#cursor.version ?? 0);
    }
    get epoch() {
        return this.#cursor.epoch;
    }
    request() {
        return this.#cursor.request(this.link.epoch);
    }
    onNotice(notice, size) {
        if (notice.watching) {
            ({ version: this.#cursor.version, epoch: this.#cursor.epoch } = notice.watching);
            this.isOpen = true;
        }
        else if (notice.snapshotRequired) {
            this.cancel();
        }
        else {
            this.add(this.#cursor.advance(notice), size);
            this.failures = 0;
        }
    }
    yieldFor(change) {
        return change;
    }
    discard() {
        this.#cursor.version = this.version;
        super.discard();
    }
}
