// The client's calls about rooms and their messages.

import { type ListOptions, MAX_PAGE } from "./base-client.js";
import { newKey } from "./calls.js";
import { DocumentCalls } from "./documents.js";
import { Aborted, DeadTask, Dropped, NoAnswer, Unavailable, ValidationError } from "./errors.js";
import type { JsonInput } from "./json.js";
import { type AckOptions, Message, Messages, type SendOptions } from "./messages.js";
import type * as rpcs from "./rpcs.js";
import { Wait } from "./subscription.js";
import { type CallOptions, checkNumber } from "./waiting.js";

type Asked = "queue" | "maxAttempts" | "kind" | "hop" | "traceId" | "idempotencyKey" | "signal";

export interface AskOptions extends Pick<SendOptions, Asked> {
  /** Who is asked. With neither this nor `queue`, the room is, which this joins first. */
  to?: string | readonly string[];
  /** How long to wait for the answer. By default, 60 s. */
  timeoutMs?: number;
}

export interface SubscribeOptions
  extends Pick<rpcs.SubscribeRequest, "afterSeq" | "epoch">, CallOptions {
  /** Acknowledge a message when the loop asks for the next. If false, only `ack` does. */
  autoAck?: boolean;
}

export interface MessagesOptions extends CallOptions {
  /** Only those after this seq. */
  afterSeq?: number;
  /** The most to return. By default, 100. */
  limit?: number;
  /** If there are more than that, return the last, not the first. */
  newest?: boolean;
  /** Only those before this seq. It implies `newest`. */
  beforeSeq?: number;
  /** Only those that this identity has yet to acknowledge. */
  waiting?: boolean;
}

const ACK_ANSWER_MS = 5000;

export class RoomCalls extends DocumentCalls {
  /** Send a message, or with `queue` a task. Reaching nobody is no error: see the `status`. */
  async send(room: string, payload: JsonInput, options: SendOptions = {}): Promise<rpcs.Receipt> {
    const receipt = await this.#send(room, payload, options);
    if (receipt.status.startsWith("dropped_")) this.link.report(new Dropped(room, receipt.status));
    // With a key that this call made up, a duplicate can only be its own retry.
    const isOwnRetry = receipt.status === "duplicate" && !options.idempotencyKey && !options.once;
    return isOwnRetry ? { ...receipt, status: "accepted" } : receipt;
  }

  /** Send a message or a task, and return the first answer, which alone is acknowledged. */
  async ask(
    room: string,
    payload: JsonInput,
    { to, timeoutMs = 60_000, ...options }: AskOptions = {},
  ): Promise<Message> {
    const { signal, queue, hop } = options;
    const overAt = performance.now() + checkNumber("timeoutMs", timeoutMs, 1);
    const sending = { signal, timeoutMs: Math.min(timeoutMs, this.link.timeoutMs) };
    // It would arrive, but its answer would not.
    if (queue === undefined && hop === 1) throw new Dropped(room, "dropped_hop");
    // A cluster that cannot tell of an answer refuses either, before any question is sent.
    if (queue === undefined) await this.call(to ? "GetRoom" : "Join", { room }, sending);
    const names = typeof to === "string" ? [to] : to;
    const idempotencyKey = options.idempotencyKey || newKey();
    const question = { ...options, ...sending, to: names, idempotencyKey };
    const { seq, status } = await this.#send(room, payload, question);
    if (!seq) throw new Dropped(room, status);
    const wait = new Wait(this.link, "WaitForAnswer", { room, seq, epoch: this.link.epoch });
    const timedOut = () => new NoAnswer(room, seq);
    const limit = { signal, ms: overAt - performance.now(), timedOut };
    const found = await wait.answer(limit).catch((error) => {
      const stands = [Aborted, NoAnswer, Unavailable].some((kind) => error instanceof kind);
      if (!stands) throw error;
      // A closing client gives one error to all of its waits.
      const own = error instanceof Unavailable ? new Unavailable(error.message) : error;
      throw Object.assign(own, { idempotencyKey });
    });
    const answer = this.#asMessage(found.answer!);
    // If this fails, the answer also stays among the waiting messages.
    await answer
      .ack({ only: true, timeoutMs: ACK_ANSWER_MS })
      .catch((error) => this.link.report(error));
    if (answer.outcome === "dead")
      throw new DeadTask(seq, (answer.payload as { reason: string }).reason);
    return answer;
  }

  /** Join a room and receive its messages. With no room, those of all the identity's rooms. */
  async subscribe(
    room?: string,
    { signal, timeoutMs, autoAck = true, ...options }: SubscribeOptions = {},
  ): Promise<Messages> {
    if (options.epoch && options.afterSeq === undefined) {
      throw new ValidationError("an epoch needs the afterSeq that belongs to it");
    }
    const acks = autoAck ? this.acks : undefined;
    return new Messages(this.link, this, acks, { ...options, room }).open({ signal, timeoutMs });
  }

  /** Acknowledge a room's messages up to `seq`, so that later subscriptions start after it. */
  async ack(room: string, seq: number, options: AckOptions = {}): Promise<void> {
    await this.request("Ack", { ...options, room, seq });
  }

  /** Read stored messages, oldest first. This neither joins nor acknowledges. */
  async messages(
    room: string,
    { afterSeq = 0, limit = 100, newest = false, ...options }: MessagesOptions = {},
  ): Promise<Message[]> {
    const isBackwards = newest || Boolean(options.beforeSeq);
    const request = { ...options, room, limit, afterSeq: isBackwards ? undefined : afterSeq };
    const found = await this.pages("Peek", request, limit, (page) => [
      page.messages.filter(({ seq }) => seq > afterSeq).map((each) => this.#asMessage(each)),
      isBackwards
        ? page.nextBeforeSeq > afterSeq + 1 && { beforeSeq: page.nextBeforeSeq }
        : page.nextAfterSeq && { afterSeq: page.nextAfterSeq },
    ]);
    return isBackwards ? found.reverse() : found;
  }

  /** Become a member, without subscribing. Broadcasts wait for this identity from now on. */
  async join(room: string, options: CallOptions = {}): Promise<void> {
    await this.request("Join", { ...options, room });
  }

  /** Give up unacknowledged broadcasts, and end this identity's subscriptions to the room. */
  async leave(
    room: string,
    options: Omit<rpcs.LeaveRequest, "room"> & CallOptions = {},
  ): Promise<void> {
    await this.request("Leave", { ...options, room });
  }

  /** Only the room's first member, or an admin, may. */
  configureRoom(
    room: string,
    options: Omit<rpcs.ConfigureRoomRequest, "room"> & CallOptions,
  ): Promise<rpcs.RoomSettings> {
    return this.request("ConfigureRoom", { ...options, room });
  }

  /** List a room's members, in order of id. */
  who(room: string, options: CallOptions = {}): Promise<rpcs.Member[]> {
    return this.pages("Who", { ...options, room, details: true }, Infinity, ({ members, more }) => [
      members,
      more && { after: members.at(-1)?.id },
    ]);
  }

  /** List a stored message's recipients, and whether each has acknowledged it. */
  readBy(room: string, seq: number, options: CallOptions = {}): Promise<rpcs.Reader[]> {
    return this.pages("ReadBy", { ...options, room, seq }, Infinity, ({ recipients, more }) => [
      recipients,
      more && { after: recipients.at(-1)?.id },
    ]);
  }

  /** List the rooms that the token may use, in order of name. */
  listRooms({ limit = MAX_PAGE, ...options }: ListOptions = {}): Promise<rpcs.RoomInfo[]> {
    return this.pages("ListRooms", { ...options, limit }, limit, (page) => [
      page.rooms,
      page.nextPageToken && { pageToken: page.nextPageToken },
    ]);
  }

  #send(room: string, payload: JsonInput, { signal, timeoutMs, ...rest }: SendOptions) {
    const envelope = { ...rest, roomId: room, from: {}, payload: payload ?? null };
    return this.call("Send", { envelope }, { signal, timeoutMs });
  }

  #asMessage(envelope: rpcs.Envelope): Message {
    return new Message(envelope, {
      client: this,
      epoch: this.link.epoch,
      reader: this.link.identity,
    });
  }
}
