// A document's versions, in order, each once.

import { InternalError } from "./errors.js";
import type { Link } from "./link.js";
import type { Change, WatchRequest, WatchResponse } from "./rpcs.js";
import { Feed } from "./subscription.js";

/** What `watch` and `mirror` share: a position in a document, and the check that versions rise. */
export class VersionCursor {
  /** Everything up to this has been received. Undefined: there is no position yet. */
  version: number | undefined;
  epoch = "";

  constructor(readonly template: WatchRequest) {}

  /** Version 0 needs an epoch to be a position. */
  request(currentEpoch: string): WatchRequest {
    const request = { ...this.template, acceptRemoved: true };
    if (this.version === undefined) return request;
    const epoch = this.epoch || currentEpoch;
    return { ...request, snapshot: false, afterVersion: this.version, epoch };
  }

  /** Return the notice's new changes. Only a prefix may leave versions out. */
  advance({ changes, keepalive }: WatchResponse): Change[] {
    const reached = (changes ?? keepalive)?.version;
    if (reached === undefined || this.version === undefined) return [];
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

export class Watch extends Feed<"Watch", Change> {
  #cursor: VersionCursor;

  /** @internal */
  constructor(link: Link, { afterVersion, epoch = "", ...template }: WatchRequest) {
    super(link, "Watch");
    this.#cursor = new VersionCursor(template);
    this.#cursor.version = afterVersion;
    this.#cursor.epoch = epoch;
  }

  /** The version up to which all has been read. Save it, with `epoch`, to resume later. */
  get version(): number {
    const next: Change | undefined = this.firstUnread;
    return next ? next.version - 1 : (this.#cursor.version ?? 0);
  }

  get epoch(): string {
    return this.#cursor.epoch;
  }

  /** @internal */
  protected request(): WatchRequest {
    return this.#cursor.request(this.link.epoch);
  }

  /** @internal */
  protected onNotice(notice: WatchResponse, size: number): void {
    if (notice.watching) {
      ({ version: this.#cursor.version, epoch: this.#cursor.epoch } = notice.watching);
      this.isOpen = true;
    } else if (notice.snapshotRequired) {
      this.cancel(); // It resumes, if history allows.
    } else {
      this.add(this.#cursor.advance(notice), size);
      this.failures = 0;
    }
  }

  /** @internal */
  protected yieldFor(change: Change): Change {
    return change;
  }

  /** @internal */
  protected override discard(): void {
    this.#cursor.version = this.version;
    super.discard();
  }
}
