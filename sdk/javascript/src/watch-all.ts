// The versions of many documents, in one order, each once.

import { VersionPruned } from "./errors.js";
import type { Link } from "./link.js";
import type { Change, DocumentChunk, WatchAllRequest, WatchAllResponse } from "./rpcs.js";
import { Feed } from "./subscription.js";

export interface DocumentChange extends Change {
  project: string;
  branch: string;
  /** It is the document's whole content, with no author, time or comment. */
  isSnapshot: boolean;
}

interface Unread {
  change: DocumentChange;
  /** The cursor from which it would come again. */
  before: string;
}

export class WatchAll extends Feed<"WatchAll", DocumentChange> {
  #template: WatchAllRequest;
  #received = ""; // The cursor after all that is unread.
  #isReceivingSnapshot = false;
  // A snapshot's latest document waits for what follows, so that `isLoading` is exact.
  #held: DocumentChunk[] = [];
  #heldBytes = 0;

  /** @internal */
  constructor(link: Link, template: WatchAllRequest) {
    super(link, "WatchAll");
    this.#template = template;
  }

  /** Where to resume, with `after`, so as to get all that has not been read. */
  get cursor(): string {
    return (this.firstUnread as Unread | undefined)?.before ?? this.#received;
  }

  /** Whether documents of the snapshot are yet to be read. */
  get isLoading(): boolean {
    return (this.firstUnread as Unread | undefined)?.change.isSnapshot ?? this.#isReceivingSnapshot;
  }

  /** @internal */
  protected request(): WatchAllRequest {
    return this.#received
      ? { prefix: this.#template.prefix, after: this.#received }
      : this.#template;
  }

  /** @internal */
  protected onNotice(notice: WatchAllResponse, size: number): void {
    const { watching, snapshot, loaded, changes, keepalive, snapshotRequired } = notice;
    if (snapshotRequired) throw new VersionPruned(snapshotRequired.reason);
    if (watching) {
      [this.#received, this.#held, this.#heldBytes] = [watching.cursor, [], 0];
      this.#isReceivingSnapshot = watching.loading;
      this.isOpen ||= !watching.loading;
      return;
    }
    if (snapshot) {
      for (const chunk of snapshot.chunks) {
        if (this.#held.at(-1)?.cursor) this.#releaseHeld();
        this.#held.push(chunk);
        this.#heldBytes += size / snapshot.chunks.length;
      }
    } else if (loaded) {
      this.#releaseHeld();
      [this.#received, this.#isReceivingSnapshot, this.isOpen] = [loaded.cursor, false, true];
    } else if (changes) {
      for (const { project, branch, change, cursor } of changes.changes) {
        const share = size / changes.changes.length;
        this.#add({ ...change!, project, branch, isSnapshot: false }, cursor, share);
      }
      this.#received = changes.cursor;
    } else if (keepalive && !this.#isReceivingSnapshot) {
      this.#received = keepalive.cursor;
    }
    this.failures = 0;
  }

  /** @internal */
  protected yieldFor({ change }: Unread): DocumentChange {
    return change;
  }

  /** @internal */
  protected override discard(): void {
    [this.#received, this.#isReceivingSnapshot] = [this.cursor, this.isLoading];
    super.discard();
  }

  #releaseHeld(): void {
    const [first] = this.#held;
    if (!first) return;
    const { project, branch } = first;
    const { version, file } = first.chunk!;
    const changed = Object.fromEntries(
      this.#held.flatMap(({ chunk }) => Object.entries(chunk!.data)),
    );
    const blank = { deleted: [], author: "", time: 0, comment: "", ...(file && { file }) };
    const change = { project, branch, version, changed, ...blank, isSnapshot: true };
    this.#add(change, this.#held.at(-1)!.cursor!, this.#heldBytes);
    [this.#held, this.#heldBytes, this.isOpen] = [[], 0, true];
  }

  #add(change: DocumentChange, cursor: string, size: number): void {
    this.add([{ change, before: this.#received }], size);
    this.#received = cursor;
  }
}
