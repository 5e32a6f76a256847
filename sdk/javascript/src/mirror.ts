// A local copy of a document that stays current.

import {
  errorFromCode,
  NotFound,
  type RaftcastError,
  Unavailable,
  VersionPruned,
} from "./errors.js";
import type { Json } from "./json.js";
import type { Link } from "./link.js";
import type { Change, File, SnapshotChunk, WatchRequest, WatchResponse } from "./rpcs.js";
import { Subscription } from "./subscription.js";
import { type Abortable, type CallOptions, checkNumber, ignore } from "./waiting.js";
import { VersionCursor } from "./watch.js";

/** A document's content at one version. */
export interface Snapshot {
  /** 0 for a document that nobody has published to. */
  version: number;
  epoch: string;
  data: Record<string, Json>;
  /** This version deleted the document. */
  removed: boolean;
  file?: File;
}

interface Content {
  data: Map<string, Json>;
  file?: File;
}

export function notFound({ project, branch }: WatchRequest, version: number): string {
  const name = JSON.stringify(`${project}/${branch}`);
  return version ? `${name} was deleted in version ${version}` : `there is no document ${name}`;
}

/**
 * It always shows one whole version. It keeps its last values during an outage, and when the
 * document is deleted, which it reports to `onError`. Its arrays and objects must not be changed.
 */
export class Mirror extends Subscription<"Watch"> {
  #cursor: VersionCursor;
  #missingOk: boolean;
  #shown: Content = { data: new Map() };
  #loading: Content = { data: new Map() };
  #version = 0;
  #epoch = "";
  #removedAt = 0; // While the document is deleted, the version of the delete.
  #newest = { version: Infinity }; // As of when the present stream opened, once that is known.

  /** @internal */
  constructor(link: Link, template: WatchRequest, missingOk: boolean) {
    super(link, "Watch");
    this.#cursor = new VersionCursor({ ...template, snapshot: true });
    this.#missingOk = missingOk;
  }

  get version(): number {
    return this.#version;
  }

  get epoch(): string {
    return this.#epoch;
  }

  /** Whether the document is deleted. */
  get removed(): boolean {
    return this.#removedAt > 0;
  }

  /** Whether it may lack versions: it is out of touch, still catching up, or closed. */
  get isStale(): boolean {
    return !this.isFollowing || this.#received < this.#newest.version;
  }

  get(key: string): Json | undefined {
    return this.#shown.data.get(key);
  }

  has(key: string): boolean {
    return this.#shown.data.has(key);
  }

  /** A copy of the content, which later versions do not change. */
  snapshot(): Snapshot {
    const { data, file } = this.#shown;
    const sorted = Object.fromEntries([...data.keys()].sort().map((key) => [key, data.get(key)!]));
    const removed = this.removed && this.#version === this.#removedAt;
    return {
      version: this.#version,
      epoch: this.#epoch,
      data: sorted,
      removed,
      ...(file && { file }),
    };
  }

  /** The content now, and after each change. A slow reader skips to the newest. */
  updates({ signal }: Abortable = {}): AsyncIterableIterator<Snapshot> {
    let [seen, isOver] = ["", false];
    const end = { done: true, value: undefined } as const;
    const take = (): IteratorResult<Snapshot> | undefined => {
      const now = `${this.#epoch} ${this.#version}`;
      if (isOver) return end;
      if (seen === now) return this.throwIfFailed() ?? (this.isClosed ? end : undefined);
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

  /** Wait until it has received that version or a later one, as to read your own write. */
  async waitFor(version: number, options: CallOptions = {}): Promise<void> {
    checkNumber("the version", version, 0);
    await this.changed.until(
      () => {
        const isOfAnotherCluster = this.#cursor.epoch !== this.link.epoch || this.#isReloading;
        if (this.#received >= version && !isOfAnotherCluster) return true;
        this.throwIfFailed();
        if (this.isClosed) throw new Unavailable("the mirror was closed");
        return false;
      },
      this.link.deadline(options, Infinity),
    );
  }

  /** @internal */
  protected request(): WatchRequest {
    this.#newest = { version: Infinity };
    return this.#cursor.request(this.link.epoch);
  }

  /** @internal */
  protected onNotice(notice: WatchResponse): void {
    const [wasOpen, wasRemovedAt] = [this.isOpen, this.#removedAt];
    if (notice.watching) {
      this.#cursor.epoch = notice.watching.epoch;
      this.#loading = { data: new Map() };
      if (this.#cursor.version !== undefined) this.#askForNewest();
    } else if (notice.snapshot) {
      this.#load(notice.snapshot);
    } else if (notice.snapshotRequired) {
      this.#reload();
    } else if (this.#cursor.version !== undefined) {
      for (const change of this.#cursor.advance(notice)) this.#apply(change);
      // Under a prefix, versions may have passed that changed none of its keys.
      if (this.#cursor.version !== this.#removedAt) this.#moveTo(this.#cursor.version);
      if (notice.keepalive && this.#newest.version === Infinity) this.#askForNewest();
      this.failures = 0;
    }
    if (wasOpen && this.#removedAt && this.#removedAt !== wasRemovedAt) {
      const cause = notFound(this.#cursor.template, this.#removedAt);
      this.link.report(new NotFound(`${cause}: the mirror keeps version ${this.#version}`));
    }
  }

  /** @internal */
  protected override onError(error: RaftcastError): void {
    if (error instanceof VersionPruned && this.#cursor.version !== undefined) this.#reload();
    // The reload failed, or the cluster came back empty. It keeps the old values meanwhile.
    else if (error instanceof VersionPruned || error instanceof NotFound) this.retryLater(error);
    else super.onError(error);
  }

  /** @internal Nobody iterates over a mirror, so nothing else would say that it has stopped. */
  protected override fail(error: RaftcastError): void {
    if (this.isOpen && !this.link.isClosed) {
      const reason = `a mirror has stopped following changes: ${error.message}`;
      this.link.report(errorFromCode(error.code, reason));
    }
    super.fail(error);
  }

  get #received(): number {
    return Math.max(this.#version, this.#removedAt);
  }

  get #isReloading(): boolean {
    return this.#cursor.version === undefined && this.#cursor.epoch !== this.#epoch;
  }

  #reload(): void {
    this.#cursor.version = undefined;
    this.cancel();
    this.follow();
  }

  /** A resume does not say where its replay ends. Reading any one key does. */
  #askForNewest(): void {
    const [newest, { project, branch }] = [this.#newest, this.#cursor.template];
    this.link.socket?.call("Get", JSON.stringify({ project, branch, key: "-" }), false, {
      onResult: ({ version }) => (newest.version = version),
      onEnd: ignore,
    });
  }

  /** The version after a delete starts from an empty document, not from the values kept. */
  #moveTo(version: number): void {
    if (this.#removedAt) [this.#shown, this.#removedAt] = [{ data: new Map() }, 0];
    [this.#version, this.#epoch] = [version, this.#cursor.epoch];
  }

  #apply({ version, changed, deleted, removed, file, fileDropped }: Change): void {
    this.#moveTo(removed ? version - 1 : version);
    if (removed) {
      this.#removedAt = version;
      return;
    }
    for (const [key, value] of Object.entries(changed)) this.#shown.data.set(key, value);
    for (const key of deleted) this.#shown.data.delete(key);
    if (file || fileDropped) this.#shown.file = file;
  }

  #load({ version, data, file, last, removed }: SnapshotChunk): void {
    for (const [key, value] of Object.entries(data)) this.#loading.data.set(key, value);
    this.#loading.file ??= file;
    if (!last) return;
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
