// One token's client, and what that token may do. The node enforces it: this only hides buttons.

import { Client } from "./client/index.js";

const TIMEOUT_MS = 10_000;
const STATUS_TIMEOUT_MS = 3000;

/** Only `*` is special. */
function globMatches(glob, name) {
  const [first, ...rest] = glob.split("*");
  if (!rest.length) return name === glob;
  const last = rest.pop();
  let at = first.length;
  for (const part of rest) {
    if ((at = name.indexOf(part, at)) < 0) return false;
    at += part.length;
  }
  return name.startsWith(first) && name.endsWith(last) && at <= name.length - last.length;
}

export class Session {
  identity = "";
  grants = [];
  /** False while an upgrade is under way, when there are no schemas, locks or queues yet. */
  isUpgraded = false;
  /** Edits that were closed without being published or discarded, by document. */
  drafts = new Map();

  constructor(token) {
    this.token = token;
    // An edit must not turn 1.0 into 1. The header tells of outages, so `onError` need not.
    const options = { token, timeoutMs: TIMEOUT_MS, rawNumbers: true, onError() {} };
    this.client = new Client(new URL(".", location.href), options);
  }

  async status() {
    const status = await this.client.status({ timeoutMs: STATUS_TIMEOUT_MS });
    ({ identity: this.identity, grants: this.grants } = status);
    this.isUpgraded = status.nodes.some((node) => node.activeFormat > 1);
    return status;
  }

  /** With no name: whether it may do that to anything. */
  may(action, name) {
    return this.grants.some((grant) => {
      if (!grant.startsWith(`${action}:`)) return grant === "admin";
      return name === undefined || globMatches(grant.slice(action.length + 1), name);
    });
  }
}
