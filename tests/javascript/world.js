// What a scenario has, in Node and in a browser alike: clients, checks, and a way to cause faults.

import { Client } from "raftcast";

const shown = (value) =>
  JSON.stringify(value, (_, each) => {
    if (typeof each === "bigint") return `${each}n`;
    const isObject = each && typeof each === "object" && !Array.isArray(each);
    return isObject ? Object.fromEntries(Object.entries(each).sort()) : each;
  });

export function equal(actual, expected) {
  if (shown(actual) !== shown(expected)) {
    throw new Error(`got ${shown(actual)?.slice(0, 2000)}, not ${shown(expected)?.slice(0, 2000)}`);
  }
}

export async function rejects(promise, kind, words = "") {
  const error = await promise.then(
    (value) => new Error(`it gave ${shown(value)}`),
    (thrown) => thrown,
  );
  if (error instanceof kind && error.message.includes(words)) return error;
  throw new Error(`got ${error?.stack}, not ${kind.name} with "${words}"`);
}

export const sleep = (ms) => new Promise((resolve) => setTimeout(resolve, ms));
export const range = (from, to) => Array.from({ length: to - from + 1 }, (_, at) => from + at);
export const never = new Promise(() => {});

export async function until(condition) {
  for (const deadline = performance.now() + 30_000; !(await condition()); await sleep(10)) {
    if (performance.now() > deadline) throw new Error(`still waiting for ${condition}`);
  }
}

export async function take(feed, count) {
  const [taken, signal] = [[], AbortSignal.timeout(30_000)];
  while (taken.length < count) taken.push((await feed.next({ signal })).value);
  return taken;
}

export function block(ms) {
  for (const end = performance.now() + ms; performance.now() < end; );
}

export async function run(scenario, { control, endpoints, token, name }) {
  const [clients, reported] = [[], []];
  const world = {
    name,
    endpoints,
    reported,
    client(options = {}, at = endpoints) {
      clients.push(new Client(at, { token, onError: (error) => reported.push(error), ...options }));
      return clients.at(-1);
    },
    /** A client of an identity that no other scenario has. */
    async as(who, options = {}, at = endpoints) {
      const request = { identity: `${who}-${name}`, grants: [`room:${name}*`, `lock:${name}*`] };
      const { secret } = await world.root.call("CreateToken", request);
      const client = world.client({ token: secret, ...options }, at);
      return Object.assign(client, { id: request.identity, secret });
    },
    async fault(...words) {
      const response = await fetch(`${control}/fault/${words.join("/")}`, { method: "POST" });
      return response.json();
    },
  };
  world.root = world.client();
  try {
    await scenario(world);
  } finally {
    await Promise.all(clients.map((client) => client.close()));
  }
}
