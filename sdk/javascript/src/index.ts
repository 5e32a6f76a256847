/// <reference lib="esnext.disposable" preserve="true" />

// All that is public.

export { Client } from "./client.js";
export {
  Aborted,
  Conflict,
  DeadTask,
  Dropped,
  Forbidden,
  Gap,
  InternalError,
  LimitExceeded,
  NoAnswer,
  NotFound,
  RaftcastError,
  TaskFailed,
  Unauthenticated,
  Unavailable,
  ValidationError,
  VersionPruned,
} from "./errors.js";
export type { ListOptions } from "./base-client.js";
export type { PublishOptions } from "./documents.js";
export type { Json, JsonInput } from "./json.js";
export type { Lease, LeaseOptions, Lock, LockOptions } from "./leases.js";
export type { ClientOptions } from "./link.js";
export type { Message, Messages, ReplyOptions, SendOptions } from "./messages.js";
export type { Mirror, Snapshot } from "./mirror.js";
export type { AskOptions, MessagesOptions, SubscribeOptions } from "./rooms.js";
export type { Change, Receipt } from "./rpcs.js";
export type * as rpcs from "./rpcs.js";
export type { Task, TaskHandler, WorkOptions } from "./tasks.js";
export type { CallOptions } from "./waiting.js";
export type { DocumentChange, WatchAll } from "./watch-all.js";
export type { Watch } from "./watch.js";
