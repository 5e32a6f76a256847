import { VersionPruned } from "./errors.js";
import { Feed } from "./subscription.js";
export class WatchAll extends Feed {
    #template;
    #received = "";
    #isReceivingSnapshot = false;
    #held = [];
    #heldBytes = 0;
    constructor(link, template) {
        super(link, "WatchAll");
        this.#template = template;
    }
    get cursor() {
        return this.firstUnread?.before ?? this.#received;
    }
    get isLoading() {
        return this.firstUnread?.change.isSnapshot ?? this.#isReceivingSnapshot;
    }
    request() {
        return this.#received
            ? { prefix: this.#template.prefix, after: this.#received }
            : this.#template;
    }
    onNotice(notice, size) {
        const { watching, snapshot, loaded, changes, keepalive, snapshotRequired } = notice;
        if (snapshotRequired)
            throw new VersionPruned(snapshotRequired.reason);
        if (watching) {
            [this.#received, this.#held, this.#heldBytes] = [watching.cursor, [], 0];
            this.#isReceivingSnapshot = watching.loading;
            this.isOpen ||= !watching.loading;
            return;
        }
        if (snapshot) {
            for (const chunk of snapshot.chunks) {
                if (this.#held.at(-1)?.cursor)
                    this.#releaseHeld();
                this.#held.push(chunk);
                this.#heldBytes += size / snapshot.chunks.length;
            }
        }
        else if (loaded) {
            this.#releaseHeld();
            [this.#received, this.#isReceivingSnapshot, this.isOpen] = [loaded.cursor, false, true];
        }
        else if (changes) {
            for (const { project, branch, change, cursor } of changes.changes) {
                const share = size / changes.changes.length;
                this.#add({ ...change, project, branch, isSnapshot: false }, cursor, share);
            }
            this.#received = changes.cursor;
        }
        else if (keepalive && !this.#isReceivingSnapshot) {
            this.#received = keepalive.cursor;
        }
        this.failures = 0;
    }
    yieldFor({ change }) {
        return change;
    }
    discard() {
        [this.#received, this.#isReceivingSnapshot] = [this.cursor, this.isLoading];
        super.discard();
    }
    #releaseHeld() {
        const [first] = this.#held;
        if (!first)
            return;
        const { project, branch } = first;
        const { version, file } = first.chunk;
        const changed = Object.fromEntries(this.#held.flatMap(({ chunk }) => Object.entries(chunk.data)));
        const blank = { deleted: [], author: "", time: 0, comment: "", ...(file && { file }) };
        const change = { project, branch, version, changed, ...blank, isSnapshot: true };
        this.#add(change, this.#held.at(-1).cursor, this.#heldBytes);
        [this.#held, this.#heldBytes, this.isOpen] = [[], 0, true];
    }
    #add(change, cursor, size) {
        this.add([{ change, before: this.#received }], size);
        this.#received = cursor;
    }
}
