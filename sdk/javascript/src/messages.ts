// Room subscriptions, and the messages that they yield.

import type { Acks } from "./acks.js";
import { Gap, ValidationError } from "./errors.js";
import type { Json, JsonInput } from "./json.js";
import type { Link } from "./link.js";
import type * as rpcs from "./rpcs.js";
import type { Socket } from "./socket.js";
import { Feed } from "./subscription.js";
import { type Abortable, type CallOptions, refuseOthers } from "./waiting.js";

export type SendOptions = Omit<rpcs.EnvelopeInput, "roomId" | "from" | "payload"> & CallOptions;
export type AckOptions = Pick<rpcs.AckRequest, "only" | "epoch"> & CallOptions;
type Carried = "mentions" | "idempotencyKey" | keyof CallOptions;

export interface ReplyOptions extends Pick<SendOptions, Carried | "kind" | "once"> {
  /** Start the loop guards afresh, for a conversation that is rightly long. */
  newTrace?: boolean;
}

/** What a message needs of the client that received it. */
export interface Sender {
  send(room: string, payload: JsonInput, options: SendOptions): Promise<rpcs.Receipt>;
  ack(room: string, seq: number, options: AckOptions): Promise<void>;
}

export interface Origin {
  client: Sender;
  epoch: string;
  reader: string;
  isAutoAcked?: boolean;
}

const STARVED_ACKS_MS = 1000;

export class Message {
  readonly room: string;
  /** Its position in the room. Seqs may skip, since some messages are for others. */
  readonly seq: number;
  /** The id of the cluster that `seq` belongs to. Save the two together. */
  readonly epoch: string;
  readonly payload: Json;
  /** The identity of the token that sent it. The node sets this, so it cannot be forged. */
  readonly sender: string;
  readonly senderName: string;
  readonly senderType: string;
  /** The recipients of a direct message. A broadcast has none. */
  readonly to: string[] | undefined;
  readonly mentions: string[];
  /** Whether this client's identity is in `mentions`. */
  readonly mentioned: boolean;
  readonly kind: string;
  /** The seq that its sender says it answers. */
  readonly replyTo: number | undefined;
  /** How the task at `replyTo` has ended, if it is such a notice. */
  readonly outcome: rpcs.Envelope["outcome"];
  /** For a task, the name of its queue. */
  readonly queue: string | undefined;
  /** The same in every redelivery. */
  readonly messageId: string;
  readonly traceId: string;
  /** The hops left. At 0, a reply or a forward is dropped. */
  readonly hop: number;
  readonly deliveryMode: rpcs.Envelope["deliveryMode"];
  /** When it was sent, in Unix milliseconds. */
  readonly time: number;
  #origin: Origin;

  /** @internal */
  constructor(envelope: rpcs.Envelope, origin: Origin) {
    this.room = envelope.roomId ?? "";
    this.seq = envelope.seq;
    this.epoch = origin.epoch;
    this.payload = envelope.payload ?? null;
    this.sender = envelope.from?.agentId ?? "";
    this.senderName = envelope.from?.name ?? "";
    this.senderType = envelope.from?.agentType ?? "";
    this.to = envelope.to;
    this.mentions = envelope.mentions ?? [];
    this.mentioned = this.mentions.includes(origin.reader);
    this.kind = envelope.kind ?? "";
    this.replyTo = envelope.replyTo;
    this.outcome = envelope.outcome;
    this.queue = envelope.queue;
    this.messageId = envelope.messageId ?? "";
    this.traceId = envelope.traceId ?? "";
    this.hop = envelope.hop ?? 0;
    this.deliveryMode = envelope.deliveryMode;
    // Its sender may have given any 64-bit number.
    this.time = Number((envelope.timestamp as any).rawJSON ?? envelope.timestamp);
    this.#origin = origin;
  }

  /** Reply to the room, or only to the sender if this is a direct message or a task. */
  async reply(
    payload: JsonInput,
    { newTrace, ...options }: ReplyOptions = {},
  ): Promise<rpcs.Receipt> {
    refuseOthers({ to: (options as SendOptions).to }); // The whole room might get it.
    const to = this.to || this.queue ? [this.sender] : undefined;
    const trace = newTrace ? {} : { hop: this.hop, traceId: this.traceId };
    return this.#origin.client.send(this.room, payload, {
      ...options,
      ...trace,
      to,
      replyTo: this.seq,
    });
  }

  /** Send this payload on, under this client's identity, in the same trace. */
  forward(
    room: string,
    options: Pick<SendOptions, Carried | "to" | "queue"> = {},
  ): Promise<rpcs.Receipt> {
    const { payload, kind, deliveryMode, hop, traceId } = this;
    return this.#origin.client.send(room, payload, {
      ...options,
      kind,
      deliveryMode,
      hop,
      traceId,
    });
  }

  /** Acknowledge this message and, unless `only` is set, all before it in its room. */
  async ack(options: Omit<AckOptions, "epoch"> = {}): Promise<void> {
    if (this.queue) throw new ValidationError("a task is not acknowledged: it is done, or fails");
    if (options.only && this.#origin.isAutoAcked) {
      throw new ValidationError("`only` needs autoAck: false, or the loop acknowledges the rest");
    }
    await this.#origin.client.ack(this.room, this.seq, { ...options, epoch: this.epoch });
  }
}

/** A room subscription. Its loop ends when the identity leaves the room. */
export class Messages extends Feed<"Subscribe", Message> {
  #client: Sender;
  #acks: Acks | undefined;
  #first: rpcs.SubscribeRequest;
  #epoch = "";
  #resumeMark = 0;
  // A resume starts here, since another connection may have moved the acknowledged seqs.
  #received = new Map<string, number>();
  #lastYielded: Message | undefined;
  #subscribedOn: Socket | undefined;

  /** @internal */
  constructor(link: Link, client: Sender, acks: Acks | undefined, first: rpcs.SubscribeRequest) {
    super(link, "Subscribe");
    this.#client = client;
    this.#acks = acks;
    this.#first = first;
  }

  /** With `autoAck`, asking for the next acknowledges the last. */
  override async next(options: Abortable = {}): Promise<IteratorResult<Message, undefined>> {
    const last = this.#lastYielded;
    this.#lastYielded = undefined;
    if (last && !this.link.isClosed) this.#acks?.add(last.room, last.epoch, last.seq);
    if (this.#acks?.isStarved) await this.#acks.flush(STARVED_ACKS_MS, options);
    const result = await super.next(options);
    this.#lastYielded = result.value;
    if (result.done) await this.#acks?.flush(this.link.timeoutMs, options);
    return result;
  }

  /** The last message stays unacknowledged, since a `break` and a `throw` look alike from here. */
  override return(): Promise<IteratorResult<Message, undefined>> {
    this.#lastYielded = undefined; // Even if another loop asks for the next.
    return super.return();
  }

  override async close(): Promise<void> {
    await super.close();
    if (this.link.socket) await this.#acks?.flush(this.link.timeoutMs);
  }

  /** @internal */
  protected request(): rpcs.SubscribeRequest {
    if (!this.isOpen) return this.#first;
    // One that has only paused was online throughout, so it asks for online_only messages too.
    const resume = { epoch: this.#epoch, moved: this.#subscribedOn === this.link.socket };
    const { room } = this.#first;
    return room === undefined
      ? { ...resume, afterSeqs: Object.fromEntries(this.#received), resumeMark: this.#resumeMark }
      : { ...resume, room, afterSeq: this.#received.get(room), noJoin: true };
  }

  /** @internal */
  protected onNotice(
    { subscribed, messages, gap, left }: rpcs.SubscribeResponse,
    size: number,
  ): void {
    if (subscribed) {
      ({ epoch: this.#epoch, resumeMark: this.#resumeMark } = subscribed);
      this.#received = new Map(Object.entries(subscribed.afterSeqs));
      [this.isOpen, this.#subscribedOn] = [true, this.link.socket];
    } else if (messages) {
      const [client, epoch, reader] = [this.#client, this.#epoch, this.link.identity];
      const origin = { client, epoch, reader, isAutoAcked: Boolean(this.#acks) };
      const fresh = messages.envelopes.filter(({ roomId, seq }) => this.#advance(roomId!, seq));
      this.add(
        fresh.map((envelope) => new Message(envelope, origin)),
        size,
      );
      this.failures = 0;
    } else if (gap) {
      this.#advance(gap.room, gap.seq);
      this.add([{ ...gap, epoch: this.#epoch }], size);
    } else if (left) {
      this.discard((item) => !(item instanceof Message) || Boolean(item.to));
      this.stop();
    }
  }

  /** @internal */
  protected yieldFor(item: Message | (rpcs.Gap & { epoch: string })): Message | undefined {
    if (item instanceof Message) return item;
    this.link.report(new Gap(item.room, item.seq, item.reason));
    // It repeats until it is acknowledged, which must not cover a message that is in hand.
    if (item.reason === "retention" && !this.#lastYielded) {
      this.#acks?.add(item.room, item.epoch, item.seq);
    }
    return undefined;
  }

  #advance(room: string, seq: number): boolean {
    const isNew = seq > (this.#received.get(room) ?? 0);
    if (isNew) this.#received.set(room, seq);
    return isNew;
  }
}
