import { MAX_PAGE } from "./base-client.js";
import { newKey } from "./calls.js";
import { DocumentCalls } from "./documents.js";
import { Aborted, DeadTask, Dropped, NoAnswer, Unavailable, ValidationError } from "./errors.js";
import { Message, Messages } from "./messages.js";
import { Wait } from "./subscription.js";
import { checkNumber } from "./waiting.js";
const ACK_ANSWER_MS = 5000;
export class RoomCalls extends DocumentCalls {
    async send(room, payload, options = {}) {
        const receipt = await this.#send(room, payload, options);
        if (receipt.status.startsWith("dropped_"))
            this.link.report(new Dropped(room, receipt.status));
        const isOwnRetry = receipt.status === "duplicate" && !options.idempotencyKey && !options.once;
        return isOwnRetry ? { ...receipt, status: "accepted" } : receipt;
    }
    async ask(room, payload, { to, timeoutMs = 60_000, ...options } = {}) {
        const { signal, queue, hop } = options;
        const overAt = performance.now() + checkNumber("timeoutMs", timeoutMs, 1);
        const sending = { signal, timeoutMs: Math.min(timeoutMs, this.link.timeoutMs) };
        if (queue === undefined && hop === 1)
            throw new Dropped(room, "dropped_hop");
        if (queue === undefined)
            await this.call(to ? "GetRoom" : "Join", { room }, sending);
        const names = typeof to === "string" ? [to] : to;
        const idempotencyKey = options.idempotencyKey || newKey();
        const question = { ...options, ...sending, to: names, idempotencyKey };
        const { seq, status } = await this.#send(room, payload, question);
        if (!seq)
            throw new Dropped(room, status);
        const wait = new Wait(this.link, "WaitForAnswer", { room, seq, epoch: this.link.epoch });
        const timedOut = () => new NoAnswer(room, seq);
        const limit = { signal, ms: overAt - performance.now(), timedOut };
        const found = await wait.answer(limit).catch((error) => {
            const stands = [Aborted, NoAnswer, Unavailable].some((kind) => error instanceof kind);
            if (!stands)
                throw error;
            const own = error instanceof Unavailable ? new Unavailable(error.message) : error;
            throw Object.assign(own, { idempotencyKey });
        });
        const answer = this.#asMessage(found.answer);
        await answer
            .ack({ only: true, timeoutMs: ACK_ANSWER_MS })
            .catch((error) => this.link.report(error));
        if (answer.outcome === "dead")
            throw new DeadTask(seq, answer.payload.reason);
        return answer;
    }
    async subscribe(room, { signal, timeoutMs, autoAck = true, ...options } = {}) {
        if (options.epoch && options.afterSeq === undefined) {
            throw new ValidationError("an epoch needs the afterSeq that belongs to it");
        }
        const acks = autoAck ? this.acks : undefined;
        return new Messages(this.link, this, acks, { ...options, room }).open({ signal, timeoutMs });
    }
    async ack(room, seq, options = {}) {
        await this.request("Ack", { ...options, room, seq });
    }
    async messages(room, { afterSeq = 0, limit = 100, newest = false, ...options } = {}) {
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
    async join(room, options = {}) {
        await this.request("Join", { ...options, room });
    }
    async leave(room, options = {}) {
        await this.request("Leave", { ...options, room });
    }
    configureRoom(room, options) {
        return this.request("ConfigureRoom", { ...options, room });
    }
    who(room, options = {}) {
        return this.pages("Who", { ...options, room, details: true }, Infinity, ({ members, more }) => [
            members,
            more && { after: members.at(-1)?.id },
        ]);
    }
    readBy(room, seq, options = {}) {
        return this.pages("ReadBy", { ...options, room, seq }, Infinity, ({ recipients, more }) => [
            recipients,
            more && { after: recipients.at(-1)?.id },
        ]);
    }
    listRooms({ limit = MAX_PAGE, ...options } = {}) {
        return this.pages("ListRooms", { ...options, limit }, limit, (page) => [
            page.rooms,
            page.nextPageToken && { pageToken: page.nextPageToken },
        ]);
    }
    #send(room, payload, { signal, timeoutMs, ...rest }) {
        const envelope = { ...rest, roomId: room, from: {}, payload: payload ?? null };
        return this.call("Send", { envelope }, { signal, timeoutMs });
    }
    #asMessage(envelope) {
        return new Message(envelope, {
            client: this,
            epoch: this.link.epoch,
            reader: this.link.identity,
        });
    }
}
