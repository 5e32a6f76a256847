export class RaftcastError extends Error {
    name = "RaftcastError";
    code = "ERR_INTERNAL";
    idempotencyKey;
}
export class ValidationError extends RaftcastError {
    name = "ValidationError";
    code = "ERR_VALIDATION";
}
export class Unauthenticated extends RaftcastError {
    name = "Unauthenticated";
    code = "ERR_UNAUTHENTICATED";
}
export class Forbidden extends RaftcastError {
    name = "Forbidden";
    code = "ERR_FORBIDDEN";
}
export class NotFound extends RaftcastError {
    name = "NotFound";
    code = "ERR_NOT_FOUND";
}
export class Conflict extends RaftcastError {
    name = "Conflict";
    code = "ERR_CONFLICT";
}
export class VersionPruned extends RaftcastError {
    name = "VersionPruned";
    code = "ERR_VERSION_PRUNED";
}
export class LimitExceeded extends RaftcastError {
    name = "LimitExceeded";
    code = "ERR_LIMIT_EXCEEDED";
}
export class Unavailable extends RaftcastError {
    name = "Unavailable";
    code = "ERR_UNAVAILABLE";
}
export class InternalError extends RaftcastError {
    name = "InternalError";
}
export class Aborted extends RaftcastError {
    name = "AbortError";
    code = "ERR_ABORTED";
    constructor(cause) {
        super("the operation was aborted", { cause });
    }
}
export class NoAnswer extends RaftcastError {
    room;
    seq;
    name = "NoAnswer";
    code = "ERR_NO_ANSWER";
    constructor(room, seq) {
        super(`no answer to message ${seq} of ${JSON.stringify(room)} came in time`);
        this.room = room;
        this.seq = seq;
    }
}
export class TaskFailed extends RaftcastError {
    name = "TaskFailed";
    code = "ERR_TASK_FAILED";
}
export class Dropped extends LimitExceeded {
    room;
    status;
    name = "Dropped";
    constructor(room, status) {
        const why = status === "no_recipients"
            ? "nobody but its sender was named, or has joined"
            : "a loop guard stopped it; if it is no loop, start a new trace";
        super(`a message to ${JSON.stringify(room)} was dropped (${status}): ${why}`);
        this.room = room;
        this.status = status;
    }
}
export class DeadTask extends Conflict {
    seq;
    reason;
    name = "DeadTask";
    constructor(seq, reason) {
        super(`task ${seq} is dead: ${JSON.stringify(reason)}`);
        this.seq = seq;
        this.reason = reason;
    }
}
export class Gap extends VersionPruned {
    room;
    seq;
    reason;
    name = "Gap";
    constructor(room, seq, reason) {
        super(`messages up to seq ${seq} in ${JSON.stringify(room)} may be lost (${reason})`);
        this.room = room;
        this.seq = seq;
        this.reason = reason;
    }
}
const BY_CODE = new Map([
    ["ERR_VALIDATION", ValidationError],
    ["ERR_UNAUTHENTICATED", Unauthenticated],
    ["ERR_FORBIDDEN", Forbidden],
    ["ERR_NOT_FOUND", NotFound],
    ["ERR_CONFLICT", Conflict],
    ["ERR_VERSION_PRUNED", VersionPruned],
    ["ERR_LIMIT_EXCEEDED", LimitExceeded],
    ["ERR_UNAVAILABLE", Unavailable],
]);
export function errorFromCode(code, reason) {
    return new (BY_CODE.get(code) ?? InternalError)(reason);
}
export function describe(thrown) {
    try {
        return String(thrown);
    }
    catch {
        return "a value that has no text";
    }
}
export function asRaftcastError(thrown) {
    if (thrown instanceof RaftcastError)
        return thrown;
    return new InternalError(`the client failed: ${describe(thrown)}`, { cause: thrown });
}
