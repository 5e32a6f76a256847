export { Client } from "./client.js";
export { Aborted, Conflict, DeadTask, Dropped, Forbidden, Gap, InternalError, LimitExceeded, NoAnswer, NotFound, RaftcastError, TaskFailed, Unauthenticated, Unavailable, ValidationError, VersionPruned, } from "./errors.js";
