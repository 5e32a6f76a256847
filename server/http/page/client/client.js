import { MAX_PAGE } from "./base-client.js";
import { Leasing } from "./leases.js";
import { RoomCalls } from "./rooms.js";
import { Worker } from "./tasks.js";
export class Client extends RoomCalls {
    #leasing = new Leasing(this.link, this.caller, this.renewer);
    async work(room, queue, handler, options = {}) {
        const place = { link: this.link, caller: this.caller, renewer: this.renewer, client: this };
        const worker = new Worker(place, room, queue, handler, options);
        this.workers.add(worker);
        await worker.run(options.signal).finally(() => this.workers.delete(worker));
    }
    queues(room, options = {}) {
        return this.pages("ListQueues", { ...options, room }, Infinity, ({ queues, more }) => [
            queues,
            more && { after: queues.at(-1)?.name },
        ]);
    }
    listTasks(room, queue, { limit = 100, ...options } = {}) {
        return this.pages("ListTasks", { ...options, room, queue, limit }, limit, ({ tasks, more }) => [
            tasks,
            more && { afterSeq: tasks.at(-1)?.task?.seq },
        ]);
    }
    async resendTask(room, queue, seq, options = {}) {
        return (await this.request("ClearTask", { ...options, room, queue, seq, resend: true })).seq;
    }
    async discardTask(room, queue, seq, options = {}) {
        await this.request("ClearTask", { ...options, room, queue, seq });
    }
    lease(options = {}) {
        return this.#leasing.lease(options);
    }
    lock(name, options = {}) {
        return this.#leasing.lock(name, options);
    }
    locks({ limit = MAX_PAGE, ...options } = {}) {
        return this.pages("ListLocks", { ...options, limit }, limit, ({ locks, nextPageToken }) => [
            locks,
            nextPageToken && {
                pageToken: nextPageToken,
                ...(locks.length && { after: locks.at(-1).name }),
            },
        ]);
    }
    async unlock(name, options = {}) {
        return (await this.request("Unlock", { ...options, name })).holder;
    }
}
