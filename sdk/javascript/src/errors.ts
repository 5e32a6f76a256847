// Everything that the client throws, or gives to `onError`, is a RaftcastError.

export class RaftcastError extends Error {
  override readonly name: string = "RaftcastError";
  readonly code: string = "ERR_INTERNAL";
  /** Set if a write may have happened. Repeat the call with this key, within 10 minutes. */
  idempotencyKey?: string;
}

/** The request is malformed. */
export class ValidationError extends RaftcastError {
  override readonly name: string = "ValidationError";
  override readonly code = "ERR_VALIDATION";
}

/** The token is missing or not valid. */
export class Unauthenticated extends RaftcastError {
  override readonly name: string = "Unauthenticated";
  override readonly code = "ERR_UNAUTHENTICATED";
}

/** The token does not allow this. */
export class Forbidden extends RaftcastError {
  override readonly name: string = "Forbidden";
  override readonly code = "ERR_FORBIDDEN";
}

/** There is no such document or version. */
export class NotFound extends RaftcastError {
  override readonly name: string = "NotFound";
  override readonly code = "ERR_NOT_FOUND";
}

/** A condition did not hold, or an idempotency key was used for other content. */
export class Conflict extends RaftcastError {
  override readonly name: string = "Conflict";
  override readonly code = "ERR_CONFLICT";
}

/** The history asked for is gone. Load the document again. */
export class VersionPruned extends RaftcastError {
  override readonly name: string = "VersionPruned";
  override readonly code = "ERR_VERSION_PRUNED";
}

/** Something is too large or too many. The message names the limit. */
export class LimitExceeded extends RaftcastError {
  override readonly name: string = "LimitExceeded";
  override readonly code = "ERR_LIMIT_EXCEEDED";
}

/** No quorum answered in time, or the client is closed. */
export class Unavailable extends RaftcastError {
  override readonly name: string = "Unavailable";
  override readonly code = "ERR_UNAVAILABLE";
}

/** A fault in the node. Its log says more. */
export class InternalError extends RaftcastError {
  override readonly name: string = "InternalError";
}

/** The caller's signal was aborted, and its reason is the `cause`. It is named as the web's is. */
export class Aborted extends RaftcastError {
  override readonly name: string = "AbortError";
  override readonly code = "ERR_ABORTED";

  constructor(cause: unknown) {
    super("the operation was aborted", { cause });
  }
}

/** The question was sent, and no answer came in time. A task stays queued: see `discardTask`. */
export class NoAnswer extends RaftcastError {
  override readonly name: string = "NoAnswer";
  override readonly code = "ERR_NO_ANSWER";

  constructor(
    readonly room: string,
    readonly seq: number,
  ) {
    super(`no answer to message ${seq} of ${JSON.stringify(room)} came in time`);
  }
}

/** For `onError`: a task's handler threw the `cause`, or its result could not be delivered. */
export class TaskFailed extends RaftcastError {
  override readonly name: string = "TaskFailed";
  override readonly code = "ERR_TASK_FAILED";
}

/** A message reached nobody. `ask` throws this, and `onError` hears of a stopped loop. */
export class Dropped extends LimitExceeded {
  override readonly name: string = "Dropped";

  constructor(
    readonly room: string,
    readonly status: string,
  ) {
    const why =
      status === "no_recipients"
        ? "nobody but its sender was named, or has joined"
        : "a loop guard stopped it; if it is no loop, start a new trace";
    super(`a message to ${JSON.stringify(room)} was dropped (${status}): ${why}`);
  }
}

/** The task that `ask` sent has failed for good, and is among the dead ones, or was withdrawn. */
export class DeadTask extends Conflict {
  override readonly name: string = "DeadTask";

  constructor(
    readonly seq: number,
    readonly reason: string,
  ) {
    super(`task ${seq} is dead: ${JSON.stringify(reason)}`);
  }
}

/** Messages were lost to a subscriber, or may have been. It goes to `onError`, and is not thrown. */
export class Gap extends VersionPruned {
  override readonly name: string = "Gap";

  constructor(
    readonly room: string,
    readonly seq: number,
    readonly reason: string,
  ) {
    super(`messages up to seq ${seq} in ${JSON.stringify(room)} may be lost (${reason})`);
  }
}

const BY_CODE = new Map<string, typeof RaftcastError>([
  ["ERR_VALIDATION", ValidationError],
  ["ERR_UNAUTHENTICATED", Unauthenticated],
  ["ERR_FORBIDDEN", Forbidden],
  ["ERR_NOT_FOUND", NotFound],
  ["ERR_CONFLICT", Conflict],
  ["ERR_VERSION_PRUNED", VersionPruned],
  ["ERR_LIMIT_EXCEEDED", LimitExceeded],
  ["ERR_UNAVAILABLE", Unavailable],
]);

export function errorFromCode(code: string, reason: string): RaftcastError {
  return new (BY_CODE.get(code) ?? InternalError)(reason);
}

/** A user's code may throw anything, even a value that cannot be made a string. */
export function describe(thrown: unknown): string {
  try {
    return String(thrown);
  } catch {
    return "a value that has no text";
  }
}

export function asRaftcastError(thrown: unknown): RaftcastError {
  if (thrown instanceof RaftcastError) return thrown;
  return new InternalError(`the client failed: ${describe(thrown)}`, { cause: thrown });
}
