// Generated from the protos by `make protos`. A field that holds JSON text there is that JSON here.

import type { Json, JsonInput } from "./json.js";

export interface Calls {
  /** Moves the identity's position in a room, from which later subscriptions start. */
  Ack: { request: AckRequest; response: AckResponse };
  /** Adds a relay, or a learner, which is given a vote once it has caught up. The node may be
   * started before or after. Fails with ERR_CONFLICT if the id or the address is taken. */
  AddMember: { request: AddMemberRequest; response: AddMemberResponse };
  /** Fails as PublishMany would for a file or a schema, and changes nothing. It needs read grants.
   * */
  Check: { request: CheckRequest; response: CheckResponse };
  /** Lists the matching documents that fail the schema which is set for that pattern. */
  CheckDocuments: { request: CheckDocumentsRequest; response: CheckDocumentsResponse };
  /** Removes a dead task, and may send it again, as a new task of its first sender's. That sender,
   * or an admin, may also remove one that is waiting or delayed, which then ends as dead. */
  ClearTask: { request: ClearTaskRequest; response: ClearTaskResponse };
  /** Changes them. Only the room's first member, or an admin, may. */
  ConfigureRoom: { request: ConfigureRoomRequest; response: RoomSettings };
  /** Makes a token, and gives its secret this once. */
  CreateToken: { request: CreateTokenRequest; response: CreateTokenResponse };
  /** Deletes the document, in a new version that a rollback can undo. */
  Delete: { request: DeleteRequest; response: PublishResponse };
  /** Removes the schema that is set for exactly this pattern. */
  DeleteSchema: { request: DeleteSchemaRequest; response: DeleteSchemaResponse };
  /** Ends a claim. Fails with ERR_CONFLICT, and changes nothing, if the claim was lost. */
  FinishTask: { request: FinishTaskRequest; response: FinishTaskResponse };
  /** Reads the newest version, or any that is retained. */
  Get: { request: GetRequest; response: GetResponse };
  /** Shows a room's settings. */
  GetRoom: { request: GetRoomRequest; response: RoomSettings };
  /** Lists retained versions, newest first. */
  History: { request: HistoryRequest; response: HistoryResponse };
  /** Makes the identity a member, without subscribing. Broadcasts wait for it from now on. */
  Join: { request: JoinRequest; response: JoinResponse };
  /** Starts a lease. Keys that are published with it are deleted when it ends. */
  Lease: { request: LeaseRequest; response: LeaseResponse };
  /** Gives up unacknowledged broadcasts, and ends the identity's subscriptions to the room. */
  Leave: { request: LeaveRequest; response: LeaveResponse };
  /** Lists the documents that the token may read, in order of PROJECT/BRANCH. */
  ListDocuments: { request: ListDocumentsRequest; response: ListDocumentsResponse };
  /** Lists the locks that are held, and that the token may use, in order of name. */
  ListLocks: { request: ListLocksRequest; response: ListLocksResponse };
  /** Lists a room's queues that have tasks, in order of name. */
  ListQueues: { request: ListQueuesRequest; response: ListQueuesResponse };
  /** Lists the rooms that the token may use, in order of name: those with members, messages, tasks
   * or settings. */
  ListRooms: { request: ListRoomsRequest; response: ListRoomsResponse };
  /** Lists the schemas, in order of pattern. */
  ListSchemas: { request: ListSchemasRequest; response: ListSchemasResponse };
  /** Lists a queue's tasks of one state, oldest first. */
  ListTasks: { request: ListTasksRequest; response: ListTasksResponse };
  /** Lists tokens, without their secrets. */
  ListTokens: { request: ListTokensRequest; response: ListTokensResponse };
  /** Starts a lease that holds a lock, or waits in line for it. Renew it in either case. */
  Lock: { request: LockRequest; response: LockResponse };
  /** Changes a member's peer address. Fails with ERR_CONFLICT while it runs at its old one. */
  MoveMember: { request: MoveMemberRequest; response: MoveMemberResponse };
  /** Shows stored messages, without joining or acknowledging: those that the identity sent or that
   * are addressed to it, the room's shared history, and to an admin every broadcast. */
  Peek: { request: PeekRequest; response: PeekResponse };
  /** Gives a document the content of another, which the token must be allowed to read. */
  Promote: { request: PromoteRequest; response: PublishResponse };
  /** Sets and deletes keys atomically, making the next version. */
  Publish: { request: PublishRequest; response: PublishResponse };
  /** Publishes to several documents: all of the writes take effect, or none. */
  PublishMany: { request: PublishManyRequest; response: PublishManyResponse };
  /** Lists a stored message's recipients, and which have acknowledged it. */
  ReadBy: { request: ReadByRequest; response: ReadByResponse };
  /** Erases a key's earlier values, or the earlier files, from history and from every node's disk.
   * */
  Redact: { request: RedactRequest; response: RedactResponse };
  /** Ends the identity's leases now, with their keys, locks and claims. Ended ones are skipped. */
  Release: { request: ReleaseRequest; response: ReleaseResponse };
  /** Makes another identity leave. */
  RemoveFromRoom: { request: RemoveFromRoomRequest; response: RemoveFromRoomResponse };
  /** Takes a node out of the cluster, which stops it. Fails with ERR_CONFLICT if the voters that
   * would be left have no live majority. */
  RemoveMember: { request: RemoveMemberRequest; response: RemoveMemberResponse };
  /** Starts the time of the identity's leases afresh. A node collects these for up to 0.1 s. */
  Renew: { request: RenewRequest; response: RenewResponse };
  /** Removes a token, and ends its open streams on every node. */
  RevokeToken: { request: RevokeTokenRequest; response: RevokeTokenResponse };
  /** Makes a new version with the content of an older one. */
  Rollback: { request: RollbackRequest; response: PublishResponse };
  /** Sends a message to a whole room, to the identities in `to`, or to a work queue. */
  Send: { request: SendRequest; response: Receipt };
  /** Makes every later write to the matching documents pass a JSON Schema, and checks them now. */
  SetSchema: { request: SetSchemaRequest; response: CheckDocumentsResponse };
  /** Changes the replicated settings, or with no changes just reads them. */
  Settings: { request: SettingsRequest; response: SettingsResponse };
  /** Describes every member as the answering node sees it. Works without a quorum. */
  Status: { request: StatusRequest; response: StatusResponse };
  /** Claims the oldest waiting task, if there is one. The claim is a lease: renew it. */
  TakeTask: { request: TakeTaskRequest; response: TakeTaskResponse };
  /** Makes another node the leader, and answers once it is. Fails with ERR_CONFLICT if it cannot.
   * */
  TransferLeader: { request: TransferLeaderRequest; response: TransferLeaderResponse };
  /** Takes a lock from its holder, whoever that is, by ending the holder's lease. */
  Unlock: { request: UnlockRequest; response: UnlockResponse };
  /** Lists a room's members, and which are online. */
  Who: { request: WhoRequest; response: WhoResponse };
}

export interface Streams {
  /** Streams a backup. The parts' data, joined, is a file for `raftcast restore`. A node makes one
   * at a time. */
  Backup: { request: BackupRequest; response: BackupPart };
  /** Joins the room, and streams what is owed, in order. Ends with OK only after `left`, or with
   * backlog_only. */
  Subscribe: { request: SubscribeRequest; response: SubscribeResponse };
  /** Ends with the answer to the identity's message: the first reply that it got from one who was
   * asked or, for a task, the outcome. It acknowledges nothing. */
  WaitForAnswer: { request: WaitForAnswerRequest; response: WaitForAnswerResponse };
  /** Ends once the lease holds its lock. Fails with ERR_CONFLICT if the lease ends first. */
  WaitForLock: { request: WaitForLockRequest; response: WaitForLockResponse };
  /** Ends once a task is waiting. Another worker may take it first. */
  WaitForTask: { request: WaitForTaskRequest; response: WaitForTaskResponse };
  /** Streams versions in order, each once. The stream ends with OK only after snapshot_required. */
  Watch: { request: WatchRequest; response: WatchResponse };
  /** Streams the versions of all documents under a prefix that the token may read, in one order. */
  WatchAll: { request: WatchAllRequest; response: WatchAllResponse };
}

/** The calls whose request has an `idempotencyKey`. */
export const KEYED_CALLS: ReadonlySet<string> = new Set([
  "AddMember",
  "ClearTask",
  "ConfigureRoom",
  "Delete",
  "DeleteSchema",
  "FinishTask",
  "Lease",
  "Leave",
  "Lock",
  "MoveMember",
  "Promote",
  "Publish",
  "PublishMany",
  "Redact",
  "RemoveFromRoom",
  "RemoveMember",
  "RevokeToken",
  "Rollback",
  "SetSchema",
  "Settings",
  "TakeTask",
  "Unlock",
]);

export interface AckRequest {
  room?: string;
  /** Covers every earlier seq. It may not pass the last one that was addressed to the identity. */
  seq?: number;
  /** Fails with ERR_CONFLICT unless the cluster has this epoch. */
  epoch?: string;
  /** Covers this message alone. Fails with ERR_LIMIT_EXCEEDED if 1,000 are acknowledged so already,
   * behind one that is waiting. */
  only?: boolean;
}

export interface AddMemberRequest {
  /** Its --id. */
  node?: string;
  /** Its peer address, as HOST:PORT. */
  address?: string;
  relay?: boolean;
  /** A repeat of one of the last 32 changes of members succeeds, and changes nothing. */
  idempotencyKey?: string;
}

export interface BackupRequest {
  /** Take what the answering node has applied, even without a quorum. */
  stale?: boolean;
  /** The latest format that the client knows, which the file's header will not exceed. Absent: 1,
   * but at GET /v1/backup the node's own. */
  clientFormat?: number;
}

export interface CheckDocumentsRequest {
  pattern?: string;
  /** The previous response's next_page_token. */
  pageToken?: string;
}

export interface CheckRequest {
  writes?: readonly DocumentWrite[];
}

export interface ClearTaskRequest {
  room?: string;
  queue?: string;
  seq?: number;
  resend?: boolean;
  /** A repeat within 10 minutes returns the first answer. */
  idempotencyKey?: string;
}

export interface ConfigureRoomRequest {
  room?: string;
  /** shared: anyone with the room's grant may read the broadcasts that are sent from now on. */
  history?: "private" | "shared";
  /** Keeps a retry from undoing a later change. */
  idempotencyKey?: string;
}

export interface CreateTokenRequest {
  /** Who holds it. An identity may hold several tokens. */
  identity?: string;
  /** read:GLOB and write:GLOB over project/branch, room:GLOB, or admin. `*` matches `/` too. */
  grants?: readonly string[];
  /** Stamped on its messages. The name defaults to the identity. */
  displayName?: string;
  agentType?: string;
  /** 0: it never expires. */
  expiresInMs?: number;
  sendRate?: SendRateInput;
  /** "rct_" and 43 random URL-safe characters. Choosing it makes the call safe to retry. Empty: the
   * node chooses. */
  secret?: string;
}

export interface DeleteRequest {
  project?: string;
  branch?: string;
  /** Kept with the version. */
  comment?: string;
  /** Fails with ERR_CONFLICT unless the document is at this version. */
  ifVersion?: number;
  /** Fails with ERR_CONFLICT unless the cluster has this epoch. */
  epoch?: string;
  /** A repeat within 10 minutes returns the first result and changes nothing. */
  idempotencyKey?: string;
  /** Fails with ERR_CONFLICT unless the identity holds the lock that has this fence. */
  fence?: number;
}

export interface DeleteSchemaRequest {
  pattern?: string;
  /** A repeat within 10 minutes returns the first result and changes nothing. */
  idempotencyKey?: string;
}

export interface DocumentWrite {
  project?: string;
  branch?: string;
  set?: Record<string, JsonInput>;
  delete?: readonly string[];
  ifVersion?: number;
  file?: FileInput;
  dropFile?: boolean;
}

export interface EnvelopeInput {
  roomId?: string;
  /** A repeat within 10 minutes is answered `duplicate`, and delivered no second time. */
  idempotencyKey?: string;
  /** Must be present. All but its session_id is overwritten from the token. */
  from?: SenderInput;
  /** The node fills these two in if they are empty. */
  messageId?: string;
  traceId?: string;
  kind?: string;
  /** JSON text. */
  payload?: JsonInput;
  /** Unix milliseconds. The node fills it in if it is 0. */
  timestamp?: number;
  /** store_if_offline, the default, or online_only. */
  deliveryMode?: "store_if_offline" | "online_only";
  /** Absent: the whole room. Present: exactly these identities, and with none, nobody. */
  to?: readonly string[];
  /** For clients to highlight. It does not change who gets the message. */
  mentions?: readonly string[];
  /** 32 if absent. At 0 or less the message is dropped; otherwise it arrives with one less. */
  hop?: number;
  /** JSON text, passed through. */
  ack?: JsonInput;
  /** The seq that it answers. A cluster that is still at format 1 leaves it out. */
  replyTo?: number;
  /** With reply_to: if the sender has made such a reply before, this one is `duplicate`. */
  once?: boolean;
  /** It is a task for one worker of this queue, and goes to no member. */
  queue?: string;
  /** With queue: it is dead after this many attempts. 0 means 5. */
  maxAttempts?: number;
  /** With queue: no worker gets it for this long. */
  delayMs?: number;
}

export interface FileInput {
  /** Required, and at most 1 MiB. */
  text?: string;
  /** The node derives the document's keys from the text, unless this is "raw". */
  format?: "yaml" | "json" | "toml" | "env" | "properties" | "raw";
}

export interface FinishTaskRequest {
  room?: string;
  /** The claim. */
  lease?: number;
  /** done, the default: its sender gets the result. retry: it waits again, or is dead if that was
   * its last attempt. fail: it is dead. unstarted: it waits again, and the attempt does not count.
   * */
  outcome?: "done" | "retry" | "fail" | "unstarted";
  /** With done. JSON text. */
  result?: JsonInput;
  /** With retry or fail. Its sender is told this if it is dead. */
  reason?: string;
  /** With retry: no worker gets it for this long. */
  delayMs?: number;
  /** Fails with ERR_CONFLICT unless the cluster has this epoch. */
  epoch?: string;
  /** A repeat within 10 minutes returns the first answer. */
  idempotencyKey?: string;
}

export interface GetRequest {
  project?: string;
  branch?: string;
  /** Absent: the newest. */
  version?: number;
  /** Answer from this node's copy, even without a quorum. It may lack recent writes. */
  stale?: boolean;
  /** The previous response's next_page_token. */
  pageToken?: string;
  /** Only keys that start with this, and no file. */
  prefix?: string;
  /** Only this key, and no file. */
  key?: string;
}

export interface GetRoomRequest {
  room?: string;
}

export interface HistoryRequest {
  project?: string;
  branch?: string;
  /** List only versions below this one. 0: start from the newest. */
  beforeVersion?: number;
  /** 0 means 20. Large versions make a shorter page. */
  limit?: number;
  /** Without this, a version with keys_omitted gives ERR_VERSION_PRUNED. */
  acceptRemoved?: boolean;
  /** Only versions that changed this key or one nested in it, and only those keys of each. */
  key?: string;
}

export interface JoinRequest {
  room?: string;
}

export interface LeaseRequest {
  /** For how long it lasts without a renewal: from 2 s to a day. */
  ttlMs?: number;
  /** A repeat within 10 minutes returns the first lease. */
  idempotencyKey?: string;
}

export interface LeaveRequest {
  room?: string;
  /** Keeps a retry from undoing a later join. */
  idempotencyKey?: string;
}

export interface ListDocumentsRequest {
  /** Only names that start with this, such as "shop/". */
  prefix?: string;
  /** Only names after this one. */
  after?: string;
  /** 0 means 100. At most 1,000. */
  limit?: number;
  /** The previous response's next_page_token. */
  pageToken?: string;
}

export interface ListLocksRequest {
  /** Only names that start with this. */
  prefix?: string;
  /** Only names after this one. Give it with a page token too, since that lock may be freed. */
  after?: string;
  /** 0 means 100. At most 1,000. */
  limit?: number;
  /** The previous response's next_page_token. */
  pageToken?: string;
}

export interface ListQueuesRequest {
  room?: string;
  /** The last name of the page before. */
  after?: string;
}

export interface ListRoomsRequest {
  /** Only names that start with this. */
  prefix?: string;
  /** Only names after this one. */
  after?: string;
  /** 0 means 100. At most 1,000. */
  limit?: number;
  /** The previous response's next_page_token. */
  pageToken?: string;
}

export interface ListSchemasRequest {
  /** Only patterns that start with this. */
  prefix?: string;
  /** Only patterns after this one. */
  after?: string;
  /** 0 means 100. Large schemas make a shorter page. */
  limit?: number;
  /** The previous response's next_page_token. */
  pageToken?: string;
}

export interface ListTasksRequest {
  room?: string;
  queue?: string;
  /** dead is the default. */
  state?: "waiting" | "delayed" | "claimed" | "dead";
  /** The last seq of the page before. */
  afterSeq?: number;
  /** 0 means 100. At most 1,000. */
  limit?: number;
}

export interface ListTokensRequest {
  /** The last id of the page before. */
  afterId?: string;
}

export interface LockRequest {
  /** Up to 512 bytes, such as a path. */
  name?: string;
  /** As for a lease. */
  ttlMs?: number;
  /** If it is held, get in line. Otherwise that fails with ERR_CONFLICT. */
  wait?: boolean;
  /** A repeat within 10 minutes returns the first answer. */
  idempotencyKey?: string;
}

export interface MoveMemberRequest {
  node?: string;
  /** Its new peer address, as HOST:PORT. */
  address?: string;
  /** As in AddMemberRequest. */
  idempotencyKey?: string;
}

export interface PeekRequest {
  room?: string;
  /** Only messages below this seq. 0: start from the newest. */
  beforeSeq?: number;
  /** 0 means 100. At most 1,000. */
  limit?: number;
  /** Only messages above this seq, and oldest first. */
  afterSeq?: number;
  /** Only those that the identity has yet to acknowledge. */
  waiting?: boolean;
}

export interface PromoteRequest {
  /** The document that gets the new version. */
  project?: string;
  branch?: string;
  /** The document whose content it gets. */
  fromProject?: string;
  fromBranch?: string;
  /** Absent: the newest. */
  version?: number;
  /** Keys that start with any of these stay as they are. */
  exceptPrefixes?: readonly string[];
  /** Promote the keys alone. Needed where except_prefixes would make them differ from a file. */
  dropFile?: boolean;
  /** Empty: "promoted from PROJECT/BRANCH version N". */
  comment?: string;
  /** Fails with ERR_CONFLICT unless the document is at this version. 0: it must be new, or deleted.
   * */
  ifVersion?: number;
  /** Fails with ERR_CONFLICT unless the cluster has this epoch. */
  epoch?: string;
  /** A repeat within 10 minutes returns the first result and changes nothing. */
  idempotencyKey?: string;
  /** Fails with ERR_CONFLICT unless the identity holds the lock that has this fence. */
  fence?: number;
}

export interface PublishManyRequest {
  /** At most 100, each to another document. Together they have the size limits of one publish. */
  writes?: readonly DocumentWrite[];
  /** Kept with each version. */
  comment?: string;
  /** Fails with ERR_CONFLICT unless the cluster has this epoch. */
  epoch?: string;
  /** A repeat within 10 minutes returns the first result and changes nothing. */
  idempotencyKey?: string;
  /** Fails with ERR_CONFLICT unless the identity holds the lock that has this fence. */
  fence?: number;
}

export interface PublishRequest {
  project?: string;
  branch?: string;
  /** Key -> JSON text. */
  set?: Record<string, JsonInput>;
  /** Keys to remove. */
  delete?: readonly string[];
  /** Kept with the version. */
  comment?: string;
  /** Fails with ERR_CONFLICT unless the document is at this version. 0: it must be new, or deleted.
   * */
  ifVersion?: number;
  /** Fails with ERR_CONFLICT unless the cluster has this epoch. */
  epoch?: string;
  /** A repeat within 10 minutes returns the first result and changes nothing. */
  idempotencyKey?: string;
  /** In place of set and delete: the whole new content. The same file again makes no version. */
  file?: FileInput;
  /** Allows set and delete on a document that has a file, which the new version then lacks. */
  dropFile?: boolean;
  /** The keys that it sets are deleted when this lease ends, unless they are written again first.
   * */
  lease?: number;
  /** Fails with ERR_CONFLICT unless the identity holds the lock that has this fence. */
  fence?: number;
}

export interface ReadByRequest {
  room?: string;
  /** Of a message that Peek would show to the identity. */
  seq?: number;
  /** The last id of the page before. */
  after?: string;
}

export interface RedactRequest {
  project?: string;
  branch?: string;
  /** Every value of this key but its current one is erased, with the files that held it. */
  key?: string;
  /** In place of a key: every file but the current one. */
  files?: boolean;
  /** A repeat within 10 minutes changes nothing, and waits for the nodes again. */
  idempotencyKey?: string;
}

export interface ReleaseRequest {
  /** At most 1,000. Fails with ERR_FORBIDDEN if one is another identity's. */
  leases?: readonly number[];
  /** Fails with ERR_CONFLICT unless the cluster has this epoch. */
  epoch?: string;
}

export interface RemoveFromRoomRequest {
  room?: string;
  identity?: string;
  /** Keeps a retry from undoing a later join. */
  idempotencyKey?: string;
}

export interface RemoveMemberRequest {
  node?: string;
  /** As in AddMemberRequest. */
  idempotencyKey?: string;
}

export interface RenewRequest {
  /** At most 1,000. */
  leases?: readonly number[];
  /** Fails with ERR_CONFLICT unless the cluster has this epoch. */
  epoch?: string;
}

export interface RevokeTokenRequest {
  id?: string;
  /** A repeat within 10 minutes succeeds again, instead of finding no such token. */
  idempotencyKey?: string;
}

export interface RollbackRequest {
  project?: string;
  branch?: string;
  /** The version whose content comes back; at least 1. */
  version?: number;
  /** Empty: "rollback to version N". */
  comment?: string;
  /** Fails with ERR_CONFLICT unless the document is at this version. */
  ifVersion?: number;
  /** Fails with ERR_CONFLICT unless the cluster has this epoch. */
  epoch?: string;
  /** A repeat within 10 minutes returns the first result and changes nothing. */
  idempotencyKey?: string;
  /** Fails with ERR_CONFLICT unless the identity holds the lock that has this fence. */
  fence?: number;
}

export interface SendRateInput {
  messages?: number;
  periodMs?: number;
}

export interface SendRequest {
  envelope?: EnvelopeInput;
  /** If given, it must equal the envelope's room_id. */
  topic?: string;
}

export interface SenderInput {
  /** Passed through unverified. */
  sessionId?: string;
}

export interface SetSchemaRequest {
  /** PROJECT/BRANCH, where * stands for any text. */
  pattern?: string;
  /** JSON text. */
  schema?: JsonInput;
  /** A repeat within 10 minutes changes nothing. */
  idempotencyKey?: string;
}

export interface SettingsRequest {
  /** Name -> new value, such as "version-retain": 500. */
  set?: Record<string, number>;
  /** A repeat within 10 minutes returns the first result and changes nothing. */
  idempotencyKey?: string;
}

export interface StatusRequest {
}

export interface SubscribeRequest {
  /** Absent: join nothing, and receive from all of the identity's rooms, future ones too. */
  room?: string;
  /** With a room: start after this seq, not at the acknowledged position. */
  afterSeq?: number;
  /** The epoch that the seqs belong to. With another, a Gap is sent and they are ignored. */
  epoch?: string;
  /** Without a room: room -> the seq to start after. Rooms that are not listed start at their
   * acknowledged positions, or with resume_mark where they stood when that was given. */
  afterSeqs?: Record<string, number>;
  /** Do not join. If the identity has left the room meanwhile, `left` is sent. */
  noJoin?: boolean;
  /** End once the stored messages that are waiting now have been sent. */
  backlogOnly?: boolean;
  /** Without a room: from the Subscribed whose after_seqs the ones above started as. */
  resumeMark?: number;
  /** It was subscribed on another node until now, so it also gets the online_only messages since
   * its seqs, as far as this node still holds them. */
  moved?: boolean;
}

export interface TakeTaskRequest {
  room?: string;
  queue?: string;
  /** For how long the claim lasts without a renewal: from 2 s to a day. */
  ttlMs?: number;
  /** A repeat within 10 minutes returns the first claim. */
  idempotencyKey?: string;
}

export interface TransferLeaderRequest {
  /** Its id, as Status gives it. */
  node?: string;
}

export interface UnlockRequest {
  name?: string;
  /** Fails with ERR_CONFLICT unless the holder has this fence. 0: any. */
  fence?: number;
  /** Keeps a retry from taking the lock from the next holder. */
  idempotencyKey?: string;
}

export interface WaitForAnswerRequest {
  room?: string;
  seq?: number;
  /** Fails with ERR_CONFLICT unless the cluster has this epoch. */
  epoch?: string;
}

export interface WaitForLockRequest {
  name?: string;
  lease?: number;
  /** Fails with ERR_CONFLICT unless the cluster has this epoch. */
  epoch?: string;
}

export interface WaitForTaskRequest {
  room?: string;
  queue?: string;
}

export interface WatchAllRequest {
  /** Only documents whose PROJECT/BRANCH starts with this, such as "svc/". */
  prefix?: string;
  /** Send the content of each, all as of one moment, before the changes. Not for a resume. */
  snapshot?: boolean;
  /** Resume from this cursor, on any node. */
  after?: string;
}

export interface WatchRequest {
  project?: string;
  branch?: string;
  /** Resume: send every later version. 0 without an epoch: start from now. */
  afterVersion?: number;
  /** The epoch that after_version belongs to. With it the request is a resume, even from 0. */
  epoch?: string;
  /** Only keys that start with this. Versions that touch none are left out. */
  prefix?: string;
  /** Send the current content before the changes. Not for a resume. */
  snapshot?: boolean;
  /** The client acts on `removed`. Without this, a version with keys_omitted gives
   * ERR_VERSION_PRUNED, and a prefix leaves out a delete that touches none of its keys. */
  acceptRemoved?: boolean;
}

export interface WhoRequest {
  room?: string;
  /** The last id of the page before. */
  after?: string;
  /** Fill in all of each member's fields. Pages may then be shorter. */
  details?: boolean;
}

export interface AckResponse {
}

export interface AddMemberResponse {
  /** Whether the node was found running at that address. */
  answered: boolean;
}

export interface BackupPart {
  /** Empty, once a second, while the node is still copying its state. */
  data: string;
}

export interface Change {
  version: number;
  /** Key -> JSON text. */
  changed: Record<string, Json>;
  /** Only keys that existed. */
  deleted: string[];
  author: string;
  /** Unix milliseconds, by the clock of the node that took the write. */
  time: number;
  comment: string;
  /** This version deleted the document. `deleted` has all of its keys, unless keys_omitted. */
  removed?: boolean;
  /** They were too many for one version to list. */
  keysOmitted?: boolean;
  /** The document's new file. A watcher with a prefix gets none. */
  file?: File;
  /** The document had a file, and has none from this version on. */
  fileDropped?: boolean;
  /** In history: its content cannot be read any more, since part of it was erased. */
  redacted?: boolean;
  /** The keys whose erased values it held, and those of them that it had set itself. */
  redactedKeys?: string[];
  redactedChanges?: string[];
  /** Its file was erased. */
  redactedFile?: boolean;
}

export interface Changes {
  /** In rising order. */
  changes: Change[];
  /** The version to resume after. With a prefix it may be past the last change. */
  version: number;
}

export interface CheckDocumentsResponse {
  violations: Violation[];
  /** Set when documents remain: give it to CheckDocuments. */
  nextPageToken: string;
}

export interface CheckResponse {
}

export interface ClearTaskResponse {
  /** With resend, the new task's. */
  seq: number;
}

export interface CreateTokenResponse {
  token?: TokenInfo;
  /** The cluster keeps only its hash, so it cannot be shown again. */
  secret: string;
}

export interface DeleteSchemaResponse {
}

export interface DocumentChange {
  project: string;
  branch: string;
  change?: Change;
  cursor: string;
}

export interface DocumentChanges {
  /** Those of one PublishMany are never split between two responses. */
  changes: DocumentChange[];
  /** It may be past the last change. */
  cursor: string;
}

export interface DocumentChunk {
  project: string;
  branch: string;
  chunk?: SnapshotChunk;
  /** Only with a document's last chunk. */
  cursor?: string;
}

export interface DocumentChunks {
  /** In order of name. A large document has several in a row. */
  chunks: DocumentChunk[];
}

export interface DocumentInfo {
  project: string;
  branch: string;
  version: number;
  keyCount: number;
  /** Of its keys and values. */
  sizeBytes: number;
}

export interface Envelope {
  roomId?: string;
  /** A repeat within 10 minutes is answered `duplicate`, and delivered no second time. */
  idempotencyKey?: string;
  /** Must be present. All but its session_id is overwritten from the token. */
  from?: Sender;
  /** The node fills these two in if they are empty. */
  messageId?: string;
  traceId?: string;
  kind?: string;
  /** JSON text. */
  payload?: Json;
  /** Unix milliseconds. The node fills it in if it is 0. */
  timestamp: number;
  /** store_if_offline, the default, or online_only. */
  deliveryMode: "store_if_offline" | "online_only";
  /** Absent: the whole room. Present: exactly these identities, and with none, nobody. */
  to?: string[];
  /** For clients to highlight. It does not change who gets the message. */
  mentions?: string[];
  /** 32 if absent. At 0 or less the message is dropped; otherwise it arrives with one less. */
  hop?: number;
  /** JSON text, passed through. */
  ack?: Json;
  /** Its place in the room, set by the node. Seqs may skip; only a Gap means loss. */
  seq: number;
  /** The seq that it answers. A cluster that is still at format 1 leaves it out. */
  replyTo?: number;
  /** With reply_to: if the sender has made such a reply before, this one is `duplicate`. */
  once?: boolean;
  /** It is a task for one worker of this queue, and goes to no member. */
  queue?: string;
  /** With queue: it is dead after this many attempts. 0 means 5. */
  maxAttempts?: number;
  /** With queue: no worker gets it for this long. */
  delayMs?: number;
  /** Set by the node: the task at reply_to has ended so, and the payload is its result or reason.
   * */
  outcome?: "done" | "dead";
}

export interface File {
  /** Required, and at most 1 MiB. */
  text?: string;
  /** The node derives the document's keys from the text, unless this is "raw". */
  format: "yaml" | "json" | "toml" | "env" | "properties" | "raw";
  /** It has no keys: its format is "raw", or they would be ambiguous. */
  raw?: boolean;
}

export interface FinishTaskResponse {
  /** The task's, now. */
  state: "done" | "dead" | "waiting" | "delayed";
}

export interface Gap {
  room: string;
  /** All that was owed up to here has been sent or is lost. It can be acknowledged. */
  seq: number;
  /** retention, epoch or online_only. */
  reason: string;
}

export interface GetResponse {
  /** 0 for a document that nobody has published to. */
  version: number;
  epoch: string;
  /** Key -> JSON text. */
  data: Record<string, Json>;
  /** Set when the content goes on. All pages show the same version. */
  nextPageToken: string;
  /** This version deleted the document. */
  removed?: boolean;
  /** On the first page, if this version has one. */
  file?: File;
}

export interface HistoryResponse {
  changes: Change[];
  /** Older versions are retained: ask again with before_version set to the last one listed. */
  more: boolean;
  epoch: string;
  /** With `key` a page can be short, or empty: ask again with this as before_version. */
  nextBeforeVersion?: number;
}

export interface JoinResponse {
}

export interface Keepalive {
  /** Everything up to this version has been sent, so it is safe to resume after it. */
  version: number;
}

export interface LeaseResponse {
  lease: number;
  epoch: string;
}

export interface LeaveResponse {
}

export interface Left {
}

export interface ListDocumentsResponse {
  documents: DocumentInfo[];
  /** Set when there may be more. Where most are hidden, a page can be short, or empty. */
  nextPageToken: string;
}

export interface ListLocksResponse {
  locks: LockInfo[];
  /** Set when there may be more. Where most are hidden, a page can be short, or empty. */
  nextPageToken: string;
}

export interface ListQueuesResponse {
  queues: QueueInfo[];
  more: boolean;
}

export interface ListRoomsResponse {
  rooms: RoomInfo[];
  /** Set when there may be more. Where most are hidden, a page can be short, or empty. */
  nextPageToken: string;
}

export interface ListSchemasResponse {
  schemas: Schema[];
  nextPageToken: string;
}

export interface ListTasksResponse {
  tasks: TaskInfo[];
  more: boolean;
}

export interface ListTokensResponse {
  /** In order of id. */
  tokens: TokenInfo[];
  more: boolean;
}

export interface LockInfo {
  name: string;
  holder: string;
  fence: number;
  /** Unix milliseconds. */
  sinceMs: number;
  waiters: number;
}

export interface LockResponse {
  /** Also the lock's fence: each holder's is above the last one's. */
  lease: number;
  /** False: it is in line. */
  held: boolean;
  epoch: string;
}

export interface Member {
  id: string;
  /** It has a stream or a WebSocket open on some node. */
  online: boolean;
  /** The rest need `details`. These two are from its newest token. */
  name?: string;
  agentType?: string;
  /** The stored messages that it has yet to acknowledge. */
  waiting?: number;
  /** When it was last online, in Unix milliseconds. Absent if that is not known. */
  lastSeenMs?: number;
}

export interface Messages {
  envelopes: Envelope[];
}

export interface MoveMemberResponse {
  /** Whether the node was found running at that address. */
  answered: boolean;
}

export interface NodeStatus {
  id: string;
  role: "leader" | "follower" | "candidate" | "forming" | "recovering" | "unreachable" | "joining" | "learner" | "relay" | "removed";
  /** Empty if the answering node has not heard from this one since it started. */
  grpcAddress: string;
  /** In touch with a quorum, and serving. */
  ready: boolean;
  term: number;
  commitIndex: number;
  appliedIndex: number;
  /** Committed log entries that the node had yet to apply when it last reported. */
  lag: number;
  /** Empty when grpc_address is. */
  httpAddress: string;
  /** Open watches and room subscriptions. */
  subscriptions: number;
  /** Since the node started: versions and messages that it applied, and that it sent to
   * subscribers. */
  writes: number;
  deliveries: number;
  /** The format that it writes to the log, and the latest that its release reads. 0 if it is
   * unreachable, or if the answering node is of the first release. */
  activeFormat: number;
  highestFormat: number;
  /** What it is in the cluster, even while it is unreachable. Empty if it is no member. */
  member: "voter" | "learner" | "relay" | "";
  /** Where the other nodes reach it. */
  peerAddress: string;
  /** The node that a relay takes its entries from. */
  source: string;
}

export interface PeekResponse {
  /** Newest first, unless after_seq is given. */
  messages: Envelope[];
  /** The before_seq for older ones, or 0 at the end. A page can be short, or empty, before that. */
  nextBeforeSeq: number;
  /** With after_seq, the same for newer ones. */
  nextAfterSeq?: number;
}

export interface Progress {
  cursor: string;
  reason?: string;
}

export interface PublishManyResponse {
  /** In the order of the writes. These have no epoch. */
  results: PublishResponse[];
  epoch: string;
}

export interface PublishResponse {
  /** The version that the write made. */
  version: number;
  /** The cluster's id. Version numbers are comparable only within one epoch. */
  epoch: string;
  /** A file or a promotion would have changed nothing, so `version` is the one that was there. */
  unchanged?: boolean;
  /** Why the file was kept without keys. */
  notice?: string;
}

export interface QueueInfo {
  name: string;
  waiting: number;
  delayed: number;
  claimed: number;
  dead: number;
}

export interface ReadByResponse {
  /** In order of id. Of a broadcast's recipients, only those that are still members. */
  recipients: Reader[];
  more: boolean;
}

export interface Reader {
  id: string;
  acknowledged: boolean;
}

export interface Receipt {
  status: "accepted" | "duplicate" | "dropped_hop" | "dropped_trace" | "no_recipients";
  /** 0 unless it is accepted or duplicate. */
  seq: number;
  /** The names in `mentions` that do not get it. */
  unreached?: string[];
}

export interface RedactResponse {
  /** How many of the retained versions held it. */
  versions: number;
  /** Documents, as PROJECT/BRANCH, that may hold it too, since they are linked by promotions. */
  copies: string[];
  /** Nodes that are away, or have not finished. Each erases it by itself. */
  pendingNodes: string[];
}

export interface ReleaseResponse {
}

export interface RemoveFromRoomResponse {
}

export interface RemoveMemberResponse {
}

export interface RenewResponse {
  /** Those that have ended, or that are not the identity's. */
  lost: number[];
}

export interface RevokeTokenResponse {
}

export interface RoomInfo {
  name: string;
  lastSeq: number;
  memberCount: number;
}

export interface RoomKeepalive {
}

export interface RoomSettings {
  history: "private" | "shared";
  /** Who may change them, beside an admin. Empty if that is not settled. */
  firstMember: string;
}

export interface Schema {
  pattern: string;
  /** JSON text. */
  schema: Json;
}

export interface SendRate {
  messages: number;
  periodMs: number;
}

export interface Sender {
  agentId: string;
  name: string;
  agentType: string;
  /** Passed through unverified. */
  sessionId?: string;
}

export interface SettingsResponse {
  /** Every setting, after the change. */
  settings: Record<string, number>;
}

export interface SnapshotChunk {
  version: number;
  /** Key -> JSON text. */
  data: Record<string, Json>;
  /** The content is now whole. Before that, a broken stream needs a new snapshot. */
  last: boolean;
  /** This version deleted the document. */
  removed?: boolean;
  /** In the first chunk, if this version has one and there is no prefix. */
  file?: File;
}

export interface SnapshotRequired {
  /** Everything up to this version has been sent. */
  version: number;
  reason: string;
}

export interface StatusResponse {
  /** The id of the node that answers. */
  node: string;
  /** The cluster's id; empty until the cluster has formed. */
  epoch: string;
  nodes: NodeStatus[];
  /** Who the token belongs to. */
  identity: string;
  /** What the token allows, such as "write:shop/*". */
  grants: string[];
  /** It rises whenever the members change. */
  membersVersion: number;
}

export interface SubscribeResponse {
  /** Always the first response. */
  subscribed?: Subscribed;
  messages?: Messages;
  gap?: Gap;
  keepalive?: RoomKeepalive;
  /** Always the last response. */
  left?: Left;
}

export interface Subscribed {
  epoch: string;
  /** The longest silence to expect. Give the stream up after twice this. */
  keepaliveMs: number;
  /** Room -> the seq after which its messages start. Empty with backlog_only. */
  afterSeqs: Record<string, number>;
  /** Lets a resume find direct messages in other rooms, even once they have been acknowledged. */
  resumeMark: number;
}

export interface TakeTaskResponse {
  /** Absent if none is waiting. */
  task?: Envelope;
  /** The claim. */
  lease: number;
  /** From 1. */
  attempt: number;
  epoch: string;
}

export interface TaskInfo {
  task?: Envelope;
  attempts: number;
  /** Who took it last, and why that attempt failed. */
  worker: string;
  reason: string;
}

export interface TokenInfo {
  /** Names the token. It is no secret. */
  id: string;
  identity: string;
  grants: string[];
  displayName: string;
  agentType: string;
  /** Unix milliseconds. expires_ms is 0 if it never does. */
  createdMs: number;
  expiresMs: number;
  sendRate?: SendRate;
}

export interface TransferLeaderResponse {
}

export interface UnlockResponse {
  /** Who held it. */
  holder: string;
}

export interface Violation {
  project: string;
  branch: string;
  /** The key and the rule. */
  reason: string;
}

export interface WaitForAnswerResponse {
  /** Absent in a keepalive. */
  answer?: Envelope;
}

export interface WaitForLockResponse {
  /** False in a keepalive. */
  held: boolean;
}

export interface WaitForTaskResponse {
  /** False in a keepalive. */
  waiting: boolean;
}

export interface WatchAllResponse {
  /** Always the first response. */
  watching?: WatchingAll;
  snapshot?: DocumentChunks;
  /** The snapshot is whole. */
  loaded?: Progress;
  changes?: DocumentChanges;
  keepalive?: Progress;
  /** What comes next has been pruned or redacted. Always the last response. */
  snapshotRequired?: Progress;
}

export interface WatchResponse {
  /** Always the first response. */
  watching?: Watching;
  snapshot?: SnapshotChunk;
  changes?: Changes;
  keepalive?: Keepalive;
  /** Always the last response. */
  snapshotRequired?: SnapshotRequired;
}

export interface Watching {
  /** Changes follow from the version after this one. */
  version: number;
  epoch: string;
  /** The longest silence to expect. Give the stream up after twice this. */
  keepaliveMs: number;
}

export interface WatchingAll {
  cursor: string;
  epoch: string;
  /** The longest silence to expect. Give the stream up after twice this. */
  keepaliveMs: number;
  /** A snapshot follows, or the rest of one. */
  loading: boolean;
}

export interface WhoResponse {
  /** In order of id. */
  members: Member[];
  more: boolean;
}
