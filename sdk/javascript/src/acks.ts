// Acknowledges in the background, so that a reader does not wait for a commit for each message.

import type { Caller } from "./calls.js";
import type { Link } from "./link.js";
import type { AckRequest } from "./rpcs.js";
import { type Abortable, Condition, ignore } from "./waiting.js";

const SLOW_HANDLER_MS = 2; // About a commit.
const STARVED_MS = 100;

/** One batch is in flight at a time. The next holds only the newest seq of each room. */
export class Acks {
  /**
   * A handler that blocks gives the event loop no turn while messages are unread. Its reader must
   * then `flush`, or all that it has done would come again after a kill.
   */
  isStarved = false;
  #link: Link;
  #caller: Caller;
  #waiting = new Map<string, Required<Omit<AckRequest, "only">>>();
  #isSending = false;
  #batchesSent = 0;
  #sent = new Condition();
  // When the first and the last were added, since the event loop last had a turn.
  #firstAt = 0;
  #lastAt = 0;

  constructor(link: Link, caller: Caller) {
    this.#link = link;
    this.#caller = caller;
  }

  add(room: string, epoch: string, seq: number): void {
    const now = performance.now();
    if (!this.#firstAt) {
      this.#firstAt = now;
      setTimeout(() => this.#onTurn());
    } else if (now > this.#lastAt + SLOW_HANDLER_MS || now > this.#firstAt + STARVED_MS) {
      this.isStarved = Boolean(this.#link.socket);
    }
    this.#lastAt = now;
    const key = `${epoch} ${room}`;
    this.#waiting.set(key, { room, epoch, seq: Math.max(seq, this.#waiting.get(key)?.seq ?? 0) });
    if (!this.#isSending) void this.#send();
  }

  /** Wait for those added so far. Other subscriptions may go on adding for ever. */
  async flush(ms: number, { signal }: Abortable = {}): Promise<void> {
    const last = this.#batchesSent + Number(this.#isSending) + Number(this.#waiting.size > 0);
    await this.#sent.until(() => this.#batchesSent >= last, { ms, signal }).catch(ignore);
  }

  #onTurn(): void {
    [this.#firstAt, this.isStarved] = [0, false];
  }

  async #send(): Promise<void> {
    this.#isSending = true;
    while (this.#waiting.size) {
      const batch = [...this.#waiting.values()];
      this.#waiting.clear();
      await Promise.all(batch.map((request) => this.#sendOne(request)));
      this.#batchesSent++;
      this.#sent.notify();
    }
    this.#isSending = false;
  }

  /** If it fails, the messages come again. */
  async #sendOne(request: AckRequest): Promise<void> {
    await this.#caller.call("Ack", request, this.#link.deadline({})).catch((error) => {
      if (!this.#link.isClosed) this.#link.report(error);
    });
  }
}
