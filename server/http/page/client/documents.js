import { BaseClient, MAX_PAGE } from "./base-client.js";
import { Conflict, NotFound, ValidationError } from "./errors.js";
import { Lease } from "./leases.js";
import { Mirror, notFound } from "./mirror.js";
import { WatchAll } from "./watch-all.js";
import { Watch } from "./watch.js";
function withNumbers(options) {
    const numbered = { ...options };
    for (const name of ["fence", "lease"]) {
        const given = options[name];
        if (!(given instanceof Lease))
            continue;
        if ((numbered.epoch ||= given.epoch) !== given.epoch) {
            throw new Conflict(`the ${name} belongs to another epoch`);
        }
        numbered[name] = given.id;
    }
    return numbered;
}
function checkValues(values) {
    for (const [key, value] of Object.entries(values ?? {})) {
        if (value === undefined) {
            throw new ValidationError(`the value of ${JSON.stringify(key)} is undefined: use \`delete\``);
        }
    }
}
function checkWrites(writes) {
    if (!Array.isArray(writes))
        throw new ValidationError("the writes must be an array");
    for (const write of writes)
        checkValues(write?.set);
}
function partsOf(name) {
    if (Array.isArray(name) && name.length === 2)
        return name;
    throw new ValidationError("a document is named as [project, branch]");
}
export class DocumentCalls extends BaseClient {
    async get(project, branch, { missingOk, ...options } = {}) {
        const pages = await this.pages("Get", { ...options, project, branch }, Infinity, (page) => [
            [page],
            page.nextPageToken && { pageToken: page.nextPageToken },
        ]);
        const { version, epoch, removed = false, file } = pages[0];
        if ((removed || !version) && !missingOk)
            throw new NotFound(notFound({ project, branch }, version));
        const data = Object.fromEntries(pages.flatMap((page) => Object.entries(page.data)));
        return { version, epoch, data, removed, ...(file && { file }) };
    }
    history(project, branch, { limit = 20, ...options } = {}) {
        const request = { ...options, project, branch, limit, acceptRemoved: true };
        return this.pages("History", request, limit, ({ changes, more, nextBeforeVersion }) => [
            changes,
            more && { beforeVersion: nextBeforeVersion ?? changes.at(-1)?.version },
        ]);
    }
    listDocuments({ limit = MAX_PAGE, ...options } = {}) {
        return this.pages("ListDocuments", { ...options, limit }, limit, (page) => [
            page.documents,
            page.nextPageToken && { pageToken: page.nextPageToken },
        ]);
    }
    async publish(project, branch, values, options = {}) {
        checkValues(values);
        const request = { ...withNumbers(options), project, branch, set: values };
        return (await this.request("Publish", request)).version;
    }
    async publishFile(project, branch, text, given) {
        const { format, ...options } = { ...given };
        return this.request("Publish", {
            ...withNumbers(options),
            project,
            branch,
            file: { text, format },
        });
    }
    async publishMany(writes, options = {}) {
        checkWrites(writes);
        const { results } = await this.request("PublishMany", { ...withNumbers(options), writes });
        return results.map(({ version }) => version);
    }
    async check(writes, options = {}) {
        checkWrites(writes);
        await this.request("Check", { ...options, writes });
    }
    async promote(from, to, options = {}) {
        const [fromProject, fromBranch, project, branch] = [...partsOf(from), ...partsOf(to)];
        const request = { ...withNumbers(options), fromProject, fromBranch, project, branch };
        return (await this.request("Promote", request)).version;
    }
    async rollback(project, branch, version, options = {}) {
        const request = { ...withNumbers(options), project, branch, version };
        return (await this.request("Rollback", request)).version;
    }
    async delete(project, branch, options = {}) {
        return (await this.request("Delete", { ...withNumbers(options), project, branch })).version;
    }
    async watch(project, branch, { signal, timeoutMs, ...options } = {}) {
        if (options.epoch && options.afterVersion === undefined) {
            throw new ValidationError("an epoch needs the afterVersion that belongs to it");
        }
        return new Watch(this.link, { ...options, project, branch }).open({ signal, timeoutMs });
    }
    watchAll(prefix = "", { signal, timeoutMs, ...options } = {}) {
        return new WatchAll(this.link, { ...options, prefix }).open({ signal, timeoutMs });
    }
    mirror(project, branch, { signal, timeoutMs, missingOk = false, ...options } = {}) {
        return new Mirror(this.link, { ...options, project, branch }, missingOk).open({
            signal,
            timeoutMs,
        });
    }
}
