import { Gap, ValidationError } from "./errors.js";
import { Feed } from "./subscription.js";
import { refuseOthers } from "./waiting.js";
const STARVED_ACKS_MS = 1000;
export class Message {
    room;
    seq;
    epoch;
    payload;
    sender;
    senderName;
    senderType;
    to;
    mentions;
    mentioned;
    kind;
    replyTo;
    outcome;
    queue;
    messageId;
    traceId;
    hop;
    deliveryMode;
    time;
    #origin;
    constructor(envelope, origin) {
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
        this.time = Number(envelope.timestamp.rawJSON ?? envelope.timestamp);
        this.#origin = origin;
    }
    async reply(payload, { newTrace, ...options } = {}) {
        refuseOthers({ to: options.to });
        const to = this.to || this.queue ? [this.sender] : undefined;
        const trace = newTrace ? {} : { hop: this.hop, traceId: this.traceId };
        return this.#origin.client.send(this.room, payload, {
            ...options,
            ...trace,
            to,
            replyTo: this.seq,
        });
    }
    forward(room, options = {}) {
        const { payload, kind, deliveryMode, hop, traceId } = this;
        return this.#origin.client.send(room, payload, {
            ...options,
            kind,
            deliveryMode,
            hop,
            traceId,
        });
    }
    async ack(options = {}) {
        if (this.queue)
            throw new ValidationError("a task is not acknowledged: it is done, or fails");
        if (options.only && this.#origin.isAutoAcked) {
            throw new ValidationError("`only` needs autoAck: false, or the loop acknowledges the rest");
        }
        await this.#origin.client.ack(this.room, this.seq, { ...options, epoch: this.epoch });
    }
}
export class Messages extends Feed {
    #client;
    #acks;
    #first;
    #epoch = "";
    #resumeMark = 0;
    #received = new Map();
    #lastYielded;
    #subscribedOn;
    constructor(link, client, acks, first) {
        super(link, "Subscribe");
        this.#client = client;
        this.#acks = acks;
        this.#first = first;
    }
    async next(options = {}) {
        const last = this.#lastYielded;
        this.#lastYielded = undefined;
        if (last && !this.link.isClosed)
            this.#acks?.add(last.room, last.epoch, last.seq);
        if (this.#acks?.isStarved)
            await this.#acks.flush(STARVED_ACKS_MS, options);
        const result = await super.next(options);
        this.#lastYielded = result.value;
        if (result.done)
            await this.#acks?.flush(this.link.timeoutMs, options);
        return result;
    }
    return() {
        this.#lastYielded = undefined;
        return super.return();
    }
    async close() {
        await super.close();
        if (this.link.socket)
            await this.#acks?.flush(this.link.timeoutMs);
    }
    request() {
        if (!this.isOpen)
            return this.#first;
        const resume = { epoch: this.#epoch, moved: this.#subscribedOn === this.link.socket };
        const { room } = this.#first;
        return room === undefined
            ? { ...resume, afterSeqs: Object.fromEntries(this.#received), resumeMark: this.#resumeMark }
            : { ...resume, room, afterSeq: this.#received.get(room), noJoin: true };
    }
    onNotice({ subscribed, messages, gap, left }, size) {
        if (subscribed) {
            ({ epoch: this.#epoch, resumeMark: this.#resumeMark } = subscribed);
            this.#received = new Map(Object.entries(subscribed.afterSeqs));
            [this.isOpen, this.#subscribedOn] = [true, this.link.socket];
        }
        else if (messages) {
            const [client, epoch, reader] = [this.#client, this.#epoch, this.link.identity];
            const origin = { client, epoch, reader, isAutoAcked: Boolean(this.#acks) };
            const fresh = messages.envelopes.filter(({ roomId, seq }) => this.#advance(roomId, seq));
            this.add(fresh.map((envelope) => new Message(envelope, origin)), size);
            this.failures = 0;
        }
        else if (gap) {
            this.#advance(gap.room, gap.seq);
            this.add([{ ...gap, epoch: this.#epoch }], size);
        }
        else if (left) {
            this.discard((item) => !(item instanceof Message) || Boolean(item.to));
            this.stop();
        }
    }
    yieldFor(item) {
        if (item instanceof Message)
            return item;
        this.link.report(new Gap(item.room, item.seq, item.reason));
        if (item.reason === "retention" && !this.#lastYielded) {
            this.#acks?.add(item.room, item.epoch, item.seq);
        }
        return undefined;
    }
    #advance(room, seq) {
        const isNew = seq > (this.#received.get(room) ?? 0);
        if (isNew)
            this.#received.set(room, seq);
        return isNew;
    }
}
