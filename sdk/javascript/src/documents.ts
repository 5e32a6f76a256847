// The client's calls about documents.

import { BaseClient, type ListOptions, MAX_PAGE } from "./base-client.js";
import { Conflict, NotFound, ValidationError } from "./errors.js";
import type { JsonInput } from "./json.js";
import { Lease, type Lock } from "./leases.js";
import { Mirror, notFound, type Snapshot } from "./mirror.js";
import type * as rpcs from "./rpcs.js";
import type { CallOptions } from "./waiting.js";
import { WatchAll } from "./watch-all.js";
import { Watch } from "./watch.js";

type Named = "project" | "branch";
type Name = readonly [project: string, branch: string];

/** The rest of a write's request, where a lock or a lease may stand for its number. */
export type WriteOptions<Request, Given extends string = never> = CallOptions &
  Omit<Request, Named | Given | "fence" | "lease"> & { fence?: Lock | number };

export interface PublishOptions extends WriteOptions<rpcs.PublishRequest, "set" | "file"> {
  /** The keys that it sets are deleted when this lease ends. */
  lease?: Lease | number;
}

export interface MissingOk {
  /** Take a document that does not exist for an empty one, in place of throwing `NotFound`. */
  missingOk?: boolean;
}

/** A lease's number means nothing to another cluster, so its epoch goes with it. */
function withNumbers<T extends { fence?: Lock | number; lease?: Lease | number; epoch?: string }>(
  options: T,
): Omit<T, "fence" | "lease"> & { fence?: number; lease?: number } {
  const numbered: any = { ...options };
  for (const name of ["fence", "lease"] as const) {
    const given = options[name];
    if (!(given instanceof Lease)) continue;
    if ((numbered.epoch ||= given.epoch) !== given.epoch) {
      throw new Conflict(`the ${name} belongs to another epoch`);
    }
    numbered[name] = given.id;
  }
  return numbered;
}

/** JSON would leave an undefined value out, and its key as it was. */
function checkValues(values: Record<string, JsonInput> | undefined): void {
  for (const [key, value] of Object.entries(values ?? {})) {
    if (value === undefined) {
      throw new ValidationError(`the value of ${JSON.stringify(key)} is undefined: use \`delete\``);
    }
  }
}

function checkWrites(writes: readonly rpcs.DocumentWrite[]): void {
  if (!Array.isArray(writes)) throw new ValidationError("the writes must be an array");
  for (const write of writes) checkValues(write?.set);
}

/** A string would come apart into its first two letters. */
function partsOf(name: Name): Name {
  if (Array.isArray(name) && name.length === 2) return name;
  throw new ValidationError("a document is named as [project, branch]");
}

export class DocumentCalls extends BaseClient {
  /** Read the newest version, or any that is retained. */
  async get(
    project: string,
    branch: string,
    {
      missingOk,
      ...options
    }: Omit<rpcs.GetRequest, Named | "pageToken"> & MissingOk & CallOptions = {},
  ): Promise<Snapshot> {
    const pages = await this.pages("Get", { ...options, project, branch }, Infinity, (page) => [
      [page],
      page.nextPageToken && { pageToken: page.nextPageToken },
    ]);
    const { version, epoch, removed = false, file } = pages[0]!;
    if ((removed || !version) && !missingOk)
      throw new NotFound(notFound({ project, branch }, version));
    const data = Object.fromEntries(pages.flatMap((page) => Object.entries(page.data)));
    return { version, epoch, data, removed, ...(file && { file }) };
  }

  /** List retained versions, newest first: by default, 20. */
  history(
    project: string,
    branch: string,
    {
      limit = 20,
      ...options
    }: Omit<rpcs.HistoryRequest, Named | "acceptRemoved"> & CallOptions = {},
  ): Promise<rpcs.Change[]> {
    const request = { ...options, project, branch, limit, acceptRemoved: true };
    return this.pages("History", request, limit, ({ changes, more, nextBeforeVersion }) => [
      changes,
      more && { beforeVersion: nextBeforeVersion ?? changes.at(-1)?.version },
    ]);
  }

  /** List the documents that the token may read, in order of name. */
  listDocuments({ limit = MAX_PAGE, ...options }: ListOptions = {}): Promise<rpcs.DocumentInfo[]> {
    return this.pages("ListDocuments", { ...options, limit }, limit, (page) => [
      page.documents,
      page.nextPageToken && { pageToken: page.nextPageToken },
    ]);
  }

  /** Set and delete keys atomically, and return the new version. */
  async publish(
    project: string,
    branch: string,
    values: Record<string, JsonInput>,
    options: PublishOptions = {},
  ): Promise<number> {
    checkValues(values);
    const request = { ...withNumbers(options), project, branch, set: values };
    return (await this.request("Publish", request)).version;
  }

  /** Make a file the whole content, byte for byte. The same file again makes no version. */
  async publishFile(
    project: string,
    branch: string,
    text: string,
    given: Omit<PublishOptions, "delete" | "dropFile" | "lease"> & { format: rpcs.File["format"] },
  ): Promise<rpcs.PublishResponse> {
    const { format, ...options } = { ...given }; // If there is none, the node lists the formats.
    return this.request("Publish", {
      ...withNumbers(options),
      project,
      branch,
      file: { text, format },
    });
  }

  /** Write to several documents, all or none, and return their versions. */
  async publishMany(
    writes: readonly rpcs.DocumentWrite[],
    options: WriteOptions<rpcs.PublishManyRequest, "writes"> = {},
  ): Promise<number[]> {
    checkWrites(writes);
    const { results } = await this.request("PublishMany", { ...withNumbers(options), writes });
    return results.map(({ version }) => version);
  }

  /** Throw what `publishMany` would for a file, a schema or a version, and change nothing. */
  async check(writes: readonly rpcs.DocumentWrite[], options: CallOptions = {}): Promise<void> {
    checkWrites(writes);
    await this.request("Check", { ...options, writes });
  }

  /** Give the second document the content of the first, and return its version. */
  async promote(
    from: Name,
    to: Name,
    options: WriteOptions<rpcs.PromoteRequest, "fromProject" | "fromBranch"> = {},
  ): Promise<number> {
    const [fromProject, fromBranch, project, branch] = [...partsOf(from), ...partsOf(to)];
    const request = { ...withNumbers(options), fromProject, fromBranch, project, branch };
    return (await this.request("Promote", request)).version;
  }

  /** Make a new version with the content of an older one, and return it. */
  async rollback(
    project: string,
    branch: string,
    version: number,
    options: WriteOptions<rpcs.RollbackRequest, "version"> = {},
  ): Promise<number> {
    const request = { ...withNumbers(options), project, branch, version };
    return (await this.request("Rollback", request)).version;
  }

  /** Delete the document, in a new version that a rollback can undo, and return that version. */
  async delete(
    project: string,
    branch: string,
    options: WriteOptions<rpcs.DeleteRequest> = {},
  ): Promise<number> {
    return (await this.request("Delete", { ...withNumbers(options), project, branch })).version;
  }

  /** Follow a document's versions: from now, or after `afterVersion` of `epoch`. */
  async watch(
    project: string,
    branch: string,
    {
      signal,
      timeoutMs,
      ...options
    }: Pick<rpcs.WatchRequest, "afterVersion" | "epoch" | "prefix"> & CallOptions = {},
  ): Promise<Watch> {
    if (options.epoch && options.afterVersion === undefined) {
      throw new ValidationError("an epoch needs the afterVersion that belongs to it");
    }
    return new Watch(this.link, { ...options, project, branch }).open({ signal, timeoutMs });
  }

  /** Follow every document whose name starts with the prefix, and that the token may read. */
  watchAll(
    prefix = "",
    { signal, timeoutMs, ...options }: Omit<rpcs.WatchAllRequest, "prefix"> & CallOptions = {},
  ): Promise<WatchAll> {
    return new WatchAll(this.link, { ...options, prefix }).open({ signal, timeoutMs });
  }

  /** Keep a current copy of a document. */
  mirror(
    project: string,
    branch: string,
    {
      signal,
      timeoutMs,
      missingOk = false,
      ...options
    }: Pick<rpcs.WatchRequest, "prefix"> & MissingOk & CallOptions = {},
  ): Promise<Mirror> {
    return new Mirror(this.link, { ...options, project, branch }, missingOk).open({
      signal,
      timeoutMs,
    });
  }
}
