// The whole client: its calls about work queues, leases and locks, on top of the others.

import { type ListOptions, MAX_PAGE } from "./base-client.js";
import { type Lease, type LeaseOptions, Leasing, type Lock, type LockOptions } from "./leases.js";
import { RoomCalls } from "./rooms.js";
import type * as rpcs from "./rpcs.js";
import { type TaskHandler, Worker, type WorkOptions } from "./tasks.js";
import type { CallOptions } from "./waiting.js";

type KeyedOptions = CallOptions & { idempotencyKey?: string };

/** One WebSocket to a Raftcast cluster. It moves to another node by itself. */
export class Client extends RoomCalls {
  #leasing = new Leasing(this.link, this.caller, this.renewer);

  /**
   * Handle a queue's tasks, oldest first, through any outage. It returns once the signal is aborted
   * or the client is closed, and the attempts that are unfinished then count as failed.
   */
  async work(
    room: string,
    queue: string,
    handler: TaskHandler,
    options: WorkOptions = {},
  ): Promise<void> {
    const place = { link: this.link, caller: this.caller, renewer: this.renewer, client: this };
    const worker = new Worker(place, room, queue, handler, options);
    this.workers.add(worker);
    await worker.run(options.signal).finally(() => this.workers.delete(worker));
  }

  /** List a room's queues that have tasks, in order of name. */
  queues(room: string, options: CallOptions = {}): Promise<rpcs.QueueInfo[]> {
    return this.pages("ListQueues", { ...options, room }, Infinity, ({ queues, more }) => [
      queues,
      more && { after: queues.at(-1)?.name },
    ]);
  }

  /** List a queue's dead tasks, or those of another state, oldest first: by default, 100. */
  listTasks(
    room: string,
    queue: string,
    { limit = 100, ...options }: Omit<rpcs.ListTasksRequest, "room" | "queue"> & CallOptions = {},
  ): Promise<rpcs.TaskInfo[]> {
    return this.pages("ListTasks", { ...options, room, queue, limit }, limit, ({ tasks, more }) => [
      tasks,
      more && { afterSeq: tasks.at(-1)?.task?.seq },
    ]);
  }

  /** Send a dead task again, with all its attempts, and return its new seq. */
  async resendTask(
    room: string,
    queue: string,
    seq: number,
    options: KeyedOptions = {},
  ): Promise<number> {
    return (await this.request("ClearTask", { ...options, room, queue, seq, resend: true })).seq;
  }

  /** Remove a dead task for good. Its sender or an admin may withdraw one that has not started. */
  async discardTask(
    room: string,
    queue: string,
    seq: number,
    options: KeyedOptions = {},
  ): Promise<void> {
    await this.request("ClearTask", { ...options, room, queue, seq });
  }

  /** Start a lease. Keys that are published with it go when it ends. */
  lease(options: LeaseOptions = {}): Promise<Lease> {
    return this.#leasing.lease(options);
  }

  /** Take a lock. Those who wait get it in order. Throws `Conflict` when the wait is over. */
  lock(name: string, options: LockOptions = {}): Promise<Lock> {
    return this.#leasing.lock(name, options);
  }

  /** List the locks that are held, and that the token may use, in order of name. */
  locks({ limit = MAX_PAGE, ...options }: ListOptions = {}): Promise<rpcs.LockInfo[]> {
    return this.pages("ListLocks", { ...options, limit }, limit, ({ locks, nextPageToken }) => [
      locks,
      nextPageToken && {
        pageToken: nextPageToken,
        ...(locks.length && { after: locks.at(-1)!.name }),
      },
    ]);
  }

  /** As an admin, take a lock from its holder, and return who that was. */
  async unlock(
    name: string,
    options: Omit<rpcs.UnlockRequest, "name"> & CallOptions = {},
  ): Promise<string> {
    return (await this.request("Unlock", { ...options, name })).holder;
  }
}
