// Scenarios in which nodes or links fail.

import * as r from "raftcast";

import { equal, range, rejects, take, until } from "./world.js";

/** Each client is given the leader alone, and must find the others. */
export async function nothingIsLostOrRepeatedWhenTheLeaderDies({
  name,
  client,
  as,
  fault,
  reported,
}) {
  const leader = await fault("leader");
  const [root, ann, bob] = [
    client({}, leader),
    await as("ann", {}, leader),
    await as("bob", {}, leader),
  ];
  const [changes, all] = [await root.watch(name, "a"), await root.watchAll(name)];
  const mirror = await root.mirror(name, "a", { missingOk: true });
  const messages = await bob.subscribe(name);
  const lock = await root.lock(name, { ttlMs: 15_000 });
  const next = ann.lock(name, { waitMs: Infinity });
  const [started, died, handled] = [Promise.withResolvers(), Promise.withResolvers(), []];
  const working = bob.work(name, "q", async ({ payload }) => {
    handled.push(payload);
    started.resolve();
    await died.promise;
    return payload + 1;
  });
  const asking = ann.ask(name, 41, { queue: "q" });
  await started.promise;

  const numbers = range(1, 200);
  const publishing = Promise.all(
    numbers.map((n) => root.publish(name, "a", { n }, { fence: lock })),
  );
  const sending = Promise.all(numbers.map((n) => ann.send(name, n)));
  const before = await take(changes, 20);
  await fault("kill", "leader");
  equal(mirror.version < 200, true);
  died.resolve();

  equal(await publishing, numbers);
  equal([...new Set((await sending).map(({ status }) => status))], ["accepted"]);
  await root.publish(name, "a", { n: 201 });
  await ann.send(name, 201);
  equal(
    [...before, ...(await take(changes, 181))].map((each) => each.changed.n),
    range(1, 201),
  );
  equal(
    (await take(all, 201)).map((each) => each.version),
    range(1, 201),
  );
  equal(
    (await take(messages, 201)).map((each) => each.payload),
    range(1, 201),
  );
  await mirror.waitFor(201);
  await until(() => !mirror.isStale);
  equal([mirror.get("n"), (await asking).payload, handled, lock.isLost], [201, 42, [41], false]);
  await lock.release();
  equal((await next).fence > lock.fence, true);
  equal(reported.filter((each) => !(each instanceof r.Unavailable)).map(String), []);
  await bob.close();
  await working;
}

export async function aWriteWhoseAnswerIsLostHappensOnce({ root, name, client, as, fault }) {
  const proxy = await fault("proxy");
  await (await as("bob")).join(name);
  const writer = client({}, proxy);
  await writer.status();
  await fault("silence");
  const writes = [writer.publish(name, "a", { n: 1 }), writer.send(name, 1)];
  const late = await rejects(
    writer.publish(name, "b", { n: 1 }, { timeoutMs: 300 }),
    r.Unavailable,
  );
  const stopping = new AbortController();
  const unsent = writer.publish(name, "a", { n: 2 }, { signal: stopping.signal });
  await until(async () => (await root.listDocuments({ prefix: name })).length === 2);
  await until(async () => (await root.messages(name)).length);
  stopping.abort();
  await rejects(unsent, r.Aborted);
  await fault("cut");
  equal(await Promise.all(writes), [1, { status: "accepted", seq: 1 }]);
  equal(await writer.publish(name, "b", { n: 1 }, { idempotencyKey: late.idempotencyKey }), 1);
  equal([await writer.publish(name, "a", { n: 3 }), (await root.messages(name)).length], [2, 1]);
}

export async function aSilentNodeIsLeft({ name, client, fault, endpoints, reported }) {
  const both = [await fault("proxy"), endpoints[1]];
  const [watcher, holder] = [client({}, both), client({}, both)];
  const changes = await watcher.watch(name, "a");
  // Only the rule for renewals moves this one in time: pings take longer than its lease.
  const lock = await holder.lock(name, { ttlMs: 6000 });
  await fault("silence");
  await client({}, both).publish(name, "a", { n: 1 });
  equal((await take(changes, 1))[0].version, 1);
  equal([lock.isLost, reported.map(String)], [false, []]);
}

export async function aFullNodeIsLeft({ name, client }) {
  const [first, second] = [client(), client()];
  const full = (await first.status()).node;
  for (const n of range(1, 20)) await first.watch(name, `d${n}`);
  equal((await second.status()).node, full);
  await second.watch(name, "a");
  equal((await second.status()).node === full, false);
}

export async function anotherClustersNumbersAreNotTrusted({ root, name, fault, reported }) {
  await fault("leader");
  await root.publish(name, "a", { old: 1 });
  const [changes, all] = [await root.watch(name, "a"), await root.watchAll(name)];
  const [mirror, messages] = [await root.mirror(name, "a"), await root.subscribe(name)];
  const lock = await root.lock(name, { ttlMs: 600_000 });
  await fault("kill", "leader");
  await until(() => mirror.isStale);
  await rejects(
    root.get(name, "a", { timeoutMs: 100 }),
    r.Unavailable,
    "no answer from the cluster",
  );
  equal(mirror.get("old"), 1);
  await fault("replace");

  const version = await root.publish(name, "a", { new: 1 });
  await mirror.waitFor(version);
  equal([version, mirror.snapshot().data], [1, { new: 1 }]);
  await rejects(changes.next(), r.VersionPruned, "epoch");
  await rejects(all.next(), r.VersionPruned);
  equal((await root.lock(name)).fence, lock.fence);
  await rejects(root.publish(name, "a", { new: 2 }, { fence: lock }), r.Conflict, "epoch");
  await until(() => lock.isLost);
  messages.next().catch(() => null);
  await until(() => reported.some((each) => each instanceof r.Gap && each.reason === "epoch"));
}

export async function anOldNodeIsPassedOverAndAGapIsNeverYielded({
  client,
  endpoints,
  fault,
  name,
  reported,
}) {
  equal(
    await client({}, [await fault("scripted", "old"), endpoints[0]]).publish(name, "a", { n: 1 }),
    1,
  );
  const changes = await client({}, await fault("scripted", "skipping")).watch(name, "a");
  equal(
    (await take(changes, 3)).map((each) => each.version),
    [1, 2, 3],
  );
  equal(
    reported.map((each) => each.message),
    ["version 3 arrived after 1"],
  );
}
