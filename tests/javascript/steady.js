// Scenarios that share a healthy cluster.

import * as r from "raftcast";

import { block, equal, never, range, rejects, sleep, take, until } from "./world.js";

const LARGE = "x".repeat(200_000);
const waitingFor = async (client, room) =>
  (await client.messages(room, { waiting: true })).map(({ payload }) => payload);

export async function documentsAreWrittenAndRead({ root, name }) {
  await rejects(root.get(name, "a"), r.NotFound, "no document");
  equal((await root.get(name, "a", { missingOk: true })).version, 0);
  equal(await root.publish(name, "a", { x: 1, y: [2] }, { ifVersion: 0, comment: "first" }), 1);
  await rejects(root.publish(name, "a", { x: 2 }, { ifVersion: 0 }), r.Conflict);
  await rejects(
    root.publish(name, "a", { x: 2 }, { ifVerison: 1 }),
    r.ValidationError,
    "ifVerison",
  );
  equal(await root.publish(name, "a", { x: 2 }, { delete: ["y"] }), 2);
  equal(await root.rollback(name, "a", 1), 3);
  equal(await root.promote([name, "a"], [name, "b"]), 1);
  equal((await root.get(name, "b")).data, { x: 1, y: [2] });
  const writes = ["a", "b"].map((branch) => ({ project: name, branch, set: { x: "text" } }));
  equal(await root.publishMany(writes), [4, 2]);
  equal(await root.delete(name, "b"), 3);
  await rejects(root.get(name, "b"), r.NotFound, "deleted in version 3");
  equal(
    (await root.history(name, "a")).map((each) => each.version),
    [4, 3, 2, 1],
  );

  const text = "# é\r\nx: 1\r\n";
  await root.call("SetSchema", { pattern: `${name}/f`, schema: { required: ["x"] } });
  const bad = { project: name, branch: "f", file: { text: "y: 1", format: "yaml" } };
  await rejects(root.check([bad]), r.ValidationError, "required");
  await root.publishFile(name, "f", text, { format: "yaml" });
  equal((await root.get(name, "f")).file, { text, format: "yaml" });
  equal(
    (await root.listDocuments({ prefix: `${name}/` })).map((each) => each.branch),
    ["a", "f"],
  );

  for (const key of range(1, 7)) await root.publish(name, "pages", { [key]: LARGE });
  equal(Object.keys((await root.get(name, "pages")).data).length, 7);
  equal((await root.history(name, "pages")).length, 7);
}

export async function noValueIsSilentlyChanged({ root, name, client }) {
  const values = JSON.parse('{"__proto__": {"a": 1}, "text": "12345678901234567890"}');
  Object.assign(values, {
    big: 2n ** 64n + 1n,
    nested: [{ id: -(2n ** 53n) - 1n }],
    floats: [1e300, 2 ** 60],
  });
  const mirror = await root.mirror(name, "a", { missingOk: true });
  await mirror.waitFor(await root.publish(name, "a", values));
  equal((await root.get(name, "a")).data, values);
  equal(mirror.snapshot().data, values);

  await root.publishFile(name, "f", '{"one": 1.0, "big": 9007199254740993}', { format: "json" });
  const { data } = await client({ rawNumbers: true }).get(name, "f");
  equal(JSON.stringify(data), '{"big":9007199254740993,"one":1.0}');

  const cycle = {};
  cycle.self = cycle;
  const thrower = { toJSON: () => null.x };
  const bad = [NaN, undefined, [undefined], new Map(), () => 1, "\ud800", { "\ud800": 1 }, cycle];
  for (const value of [...bad, thrower, new Date(NaN), 10n ** 5000n, JSON.rawJSON("1e999")]) {
    await rejects(root.publish(name, "a", { ok: 1, value }), r.ValidationError);
  }
  const deep = range(1, 2000).reduce((inner) => [inner], []);
  await rejects(root.publish(name, "a", { deep }), r.LimitExceeded, "deep");
  await rejects(
    root.publish(name, "a", { large: "é".repeat(1_100_000) }),
    r.LimitExceeded,
    "2 MiB",
  );
  equal((await root.get(name, "a")).version, 1);
}

export async function mistakesAreRefusedAtOnce({ root, name, client, as }) {
  await rejects((async () => new r.Client("127.0.0.1:7401"))(), r.ValidationError, "HTTP port");
  await rejects(client({ token: "wrong" }).status(), r.Unauthenticated);
  await rejects(root.get(name, "a", { timeoutMs: NaN }), r.ValidationError, "timeoutMs");
  await rejects(
    root.get(name, "a", { signal: new AbortController() }),
    r.ValidationError,
    "signal",
  );
  await rejects(root.lock(name, { ttlMs: 10 }), r.ValidationError, "ttlMs");
  await rejects(root.call("Watch"), r.ValidationError, "stream");
  for (const [words, mistake] of Object.entries({
    tokn: async () => client({ tokn: "alice" }),
    ttl: () => root.lock(name, { ttl: 600 }),
    waitMs: () => root.lease({ waitMs: 1 }),
    concurency: () => root.work(name, "q", () => 1, { concurency: 2 }),
    idempotencyKey: () => root.call("Lease", {}, { idempotencyKey: "k" }),
    "[project, branch]": () => root.promote("shop/staging", "shop/prod"),
    array: () => root.publishMany({}),
    yaml: () => root.publishFile(name, "a", "a: 1"),
  })) {
    await rejects(mistake(), r.ValidationError, words);
  }
  const bob = await as("bob");
  await rejects(bob.watch(name, "a"), r.Forbidden);
  await rejects(
    bob.work("elsewhere", "q", () => 1),
    r.Forbidden,
  );

  const messages = await bob.subscribe(name);
  const { tokens } = await root.call("ListTokens");
  await root.call("RevokeToken", { id: tokens.find((each) => each.identity === bob.id).id });
  await rejects(messages.next(), r.Unauthenticated, "revoked");
  await root.close();
  await rejects(root.get(name, "a"), r.Unavailable, "closed");
}

export async function aWatchResumesAndSurvivesAnAbortedWait({ root, name }) {
  const stopping = new AbortController();
  const changes = await root.watch(name, "a", { signal: stopping.signal });
  const filtered = await root.watch(name, "a", { prefix: "k2" });
  const error = await rejects(changes.next({ signal: AbortSignal.timeout(5) }), r.Aborted);
  equal([error.name, error.cause.name], ["AbortError", "TimeoutError"]);
  const written = await Promise.all(
    range(1, 4).map((n) => root.publish(name, "a", { [`k${n}`]: n })),
  );
  equal(written, [1, 2, 3, 4]);
  equal((await take(filtered, 1))[0].changed, { k2: 2 });
  equal(
    (await take(changes, 2)).map((each) => each.version),
    [1, 2],
  );
  stopping.abort();
  await rejects(changes.next(), r.Aborted);

  const resumed = await root.watch(name, "a", {
    afterVersion: changes.version,
    epoch: changes.epoch,
  });
  for await (const change of resumed) {
    equal(change.version, 3);
    break;
  }
  equal([resumed.version, (await resumed.next()).done], [3, true]);
  equal((await take(await root.watch(name, "a", { afterVersion: 0 }), 1))[0].version, 1);
  await rejects(root.watch(name, "a", { afterVersion: 1, epoch: "other" }), r.VersionPruned);
  const waiting = filtered.next();
  await root.close();
  await rejects(waiting, r.Unavailable, "closed");
}

export async function whatIsNotReadIsLeftInTheCluster({ root, name, as, client }) {
  const [reader, bob] = [client(), await as("bob")];
  let received = 0;
  const { parse } = JSON;
  const feeds = [
    await reader.watch(name, "a"),
    await reader.watchAll(name),
    await bob.subscribe(name),
  ];
  const mirror = await reader.mirror(name, "a", { prefix: "n", missingOk: true });
  JSON.parse = (text, ...rest) => ((received += text.length), parse(text, ...rest));
  for (const n of range(1, 30)) {
    await Promise.all([root.publish(name, "a", { n, LARGE }), root.send(name, [n, LARGE])]);
  }
  await mirror.waitFor(30);
  JSON.parse = parse;
  equal(received < 7e6 || received, true); // Of 18 MB.
  equal(
    (await take(feeds[0], 30)).map((each) => each.changed.n),
    range(1, 30),
  );
  equal(
    (await take(feeds[1], 30)).map((each) => each.changed.n),
    range(1, 30),
  );
  equal(
    (await take(feeds[2], 30)).map((each) => each.payload[0]),
    range(1, 30),
  );
}

export async function aPauseLosesNoOnlineOnlyMessage({ root, name, as, reported }) {
  const bob = await as("bob");
  const feeds = [await bob.subscribe(name), await bob.subscribe()];
  for (const n of range(1, 9)) await root.send(name, [n, LARGE], { deliveryMode: "online_only" });
  await root.send(name, [10]);
  for (const feed of feeds) {
    for (const n of range(1, 10)) equal((await take(feed, 1))[0].payload[0], n);
  }
  equal(reported, []);
}

export async function watchAllLoadsAndThenFollows({ root, name }) {
  for (const n of range(1, 8)) await root.publish(name, `d${n}`, { a: LARGE, b: LARGE });
  const first = await root.watchAll(`${name}/`, { snapshot: true });
  const loaded = await take(first, 2);
  await first.close();
  const rest = await root.watchAll(`${name}/`, { after: first.cursor });
  await root.publishMany(["d1", "new"].map((branch) => ({ project: name, branch, set: { c: 1 } })));
  while (rest.isLoading) loaded.push(...(await take(rest, 1)));
  equal(
    loaded.map(({ branch, changed, isSnapshot }) => [branch, Object.keys(changed), isSnapshot]),
    range(1, 8).map((n) => [`d${n}`, ["a", "b"], true]),
  );
  equal(
    (await take(rest, 2)).map(({ branch, version }) => [branch, version]),
    [
      ["d1", 2],
      ["new", 1],
    ],
  );
}

export async function aMirrorKeepsItsValuesWhenTheDocumentIsDeleted({ root, name, reported }) {
  await rejects(root.mirror(name, "a"), r.NotFound, "missingOk");
  await root.publishFile(name, "a", "a: 1\n", { format: "yaml" });
  const mirror = await root.mirror(name, "a");
  const updates = mirror.updates();
  equal([mirror.isStale, (await updates.next()).value.file.text], [false, "a: 1\n"]);
  await root.publish(name, "a", { b: 2 }, { dropFile: true });
  await mirror.waitFor(await root.publish(name, "a", { c: 3 }, { delete: ["a"] }));
  const { data, file } = (await updates.next()).value;
  equal([data, file], [{ b: 2, c: 3 }, undefined]);
  await mirror.waitFor(await root.delete(name, "a"));
  equal([mirror.removed, mirror.version, mirror.get("b")], [true, 3, 2]);
  await mirror.waitFor(await root.publish(name, "a", { d: 4 }));
  equal([mirror.snapshot().data, reported.map((each) => each.name)], [{ d: 4 }, ["NotFound"]]);
  await rejects(mirror.waitFor(9, { timeoutMs: 10 }), r.Unavailable);
  await updates.next();
  const waiting = updates.next();
  await mirror.close();
  equal([(await waiting).done, mirror.isStale], [true, true]);
}

export async function onlyWhatWasHandledIsAcknowledged({ root, name, as, client }) {
  const bob = await as("bob");
  await bob.join(name);
  for (const n of range(1, 4)) await root.send(name, n, { mentions: [bob.id] });
  const idle = client({ token: bob.secret });
  await idle.listRooms();
  await idle.close();
  equal(await waitingFor(bob, name), [1, 2, 3, 4]);

  const inbox = await bob.subscribe(name);
  const failing = async () => {
    for await (const message of inbox) if (message.payload === 3) null.x;
  };
  await rejects(failing(), TypeError);
  await failing(); // As a loop that tries again would.
  equal(await waitingFor(bob, name), [3, 4]);

  const manual = await bob.subscribe(undefined, { autoAck: false });
  const [third, fourth] = await take(manual, 2);
  equal([third.sender, third.mentioned], ["root", true]);
  await rejects(third.reply("private", { to: ["root"] }), r.ValidationError, '"to"');
  await fourth.ack({ only: true });
  equal(await waitingFor(bob, name), [3]);
  equal(await root.readBy(name, fourth.seq), [{ id: bob.id, acknowledged: true }]);
  equal(
    (await bob.messages(name, { newest: true, limit: 2 })).map((each) => each.payload),
    [3, 4],
  );
  equal(
    (await root.who(name)).map(({ id, waiting }) => [id, waiting]),
    [[bob.id, 1]],
  );

  const messages = await bob.subscribe(name);
  await take(messages, 1);
  const last = messages.next();
  await bob.leave(name);
  equal((await last).done, true);
}

export async function aHandlerThatBlocksStillAcknowledges({ root, name, as }) {
  const bob = await as("bob");
  await bob.join(name);
  for (const n of range(1, 12)) await root.send(name, n);
  let acknowledged = 0;
  const { send } = WebSocket.prototype;
  WebSocket.prototype.send = function (text) {
    if (text.includes('"Ack"')) acknowledged = JSON.parse(text).params.seq;
    send.call(this, text);
  };
  for await (const { seq } of await bob.subscribe(name)) {
    equal(acknowledged >= seq - 2 || [seq, acknowledged], true);
    if (seq === 12) break;
    block(5);
  }
  WebSocket.prototype.send = send;
}

export async function onlyTheDeliberateNamesAreExported() {
  const isError = (name) =>
    r[name] === r.RaftcastError || r[name].prototype instanceof r.RaftcastError;
  equal(
    Object.keys(r).filter((name) => !isError(name)),
    ["Client"],
  );
  equal(
    Object.keys(r).filter(isError).join(" "),
    "Aborted Conflict DeadTask Dropped Forbidden Gap InternalError LimitExceeded NoAnswer " +
      "NotFound RaftcastError TaskFailed Unauthenticated Unavailable ValidationError VersionPruned",
  );
}

export async function aFailingOnErrorDisturbsNothing({ root, name, as }) {
  const [heard, logged, { error }] = [[], [], console];
  const handlers = [() => null.x, async () => null.x, () => never];
  const bob = await as("bob", { onError: (each) => (heard.push(each.name), handlers.shift()()) });
  console.error = (text) => logged.push(text);
  const messages = await bob.subscribe(name, { afterSeq: 7, epoch: "other" });
  await root.send(name, "after the gap");
  equal((await take(messages, 1))[0].payload, "after the gap");
  for (const _ of range(1, 2)) equal((await bob.send(name, 1, { hop: 0 })).status, "dropped_hop");
  await until(() => heard.length === 3);
  console.error = error;
  equal([heard, logged.length], [["Gap", "Dropped", "Dropped"], 2]);
}

export async function askReturnsTheAnswerAndAcknowledgesOnlyThat({ name, as }) {
  const [ann, bob] = [await as("ann"), await as("bob")];
  await rejects(ann.ask(name, "anyone?"), r.Dropped, "no_recipients");
  await bob.send(name, "earlier mail", { to: [ann.id] });
  const asking = ann.ask(name, { q: 1 }, { to: bob.id });
  const [question] = await take(await bob.subscribe(name), 1);
  equal((await question.reply("yes", { once: true })).status, "accepted");
  equal((await question.reply("no", { once: true })).status, "duplicate");
  const answer = await asking;
  equal(
    [answer.payload, answer.replyTo, answer.to, answer.hop],
    ["yes", question.seq, [ann.id], 30],
  );
  equal(await waitingFor(ann, name), ["earlier mail"]);
  await rejects(ann.ask(name, 2, { to: bob.id, timeoutMs: 1500 }), r.NoAnswer);
  await rejects(ann.ask(name, 3, { to: bob.id, signal: AbortSignal.timeout(50) }), r.Aborted);
}

export async function anAskThatWasGivenUpIsRepeatedOrWithdrawn({ name, as }) {
  const [ann, bob, stopping] = [await as("ann"), await as("bob"), new AbortController()];
  const ask = (payload, options) => ann.ask(name, payload, { queue: "q", ...options });
  const asking = ask(1, { signal: stopping.signal });
  await until(async () => (await ann.queues(name)).length);
  stopping.abort();
  const { idempotencyKey } = await rejects(asking, r.Aborted);
  const late = await rejects(ask(1, { idempotencyKey, timeoutMs: 1500 }), r.NoAnswer);
  equal([late.idempotencyKey, (await ann.queues(name))[0].waiting], [idempotencyKey, 1]);

  const withdrawn = rejects(ask(1, { idempotencyKey }), r.DeadTask, "discarded");
  await rejects(bob.discardTask(name, "q", late.seq), r.Forbidden);
  await ann.discardTask(name, "q", late.seq);
  await withdrawn;
  equal(await ann.queues(name), []);

  await bob.send(name, "private", { to: [ann.id] });
  const [{ seq }] = await ann.messages(name, { newest: true, limit: 1 });
  await rejects(ann.send(name, "answer", { replyTo: seq }), r.ValidationError, "direct");
}

export async function aRefusedResultThatNobodyAwaitsFailsItsTask({ name, as }) {
  const [ann, bob, attempts] = [await as("ann"), await as("bob"), []];
  const handlers = {
    noJson: (task) => void task.done(new Map()).catch(() => null),
    tooMuch: (task) => void task.done(LARGE + LARGE).catch(() => null),
    throws: (task) => (task.done(LARGE + LARGE).catch(() => null), null.x),
    triesLess: (task) => task.done(LARGE + LARGE).catch(() => "less"),
    givesBack: (task) => (attempts.push(task.attempt) < 3 ? task.giveBack() : attempts),
  };
  const working = bob.work(name, "q", (task) => handlers[task.payload](task));
  const ask = (payload) => ann.ask(name, payload, { queue: "q", maxAttempts: 1 });
  await rejects(ask("noJson"), r.DeadTask, "Map");
  await rejects(ask("tooMuch"), r.DeadTask, "limit");
  await rejects(ask("throws"), r.DeadTask, "TypeError");
  equal([(await ask("triesLess")).payload, (await ask("givesBack")).payload], ["less", [1, 1, 1]]);
  await bob.close();
  await working;
}

export async function aLoopEndsWithItsClient({ root, name, as }) {
  const [bob, handled] = [await as("bob"), []];
  await bob.join(name);
  for (const n of range(1, 3)) await root.send(name, n);
  const reading = async () => {
    for await (const { payload } of await bob.subscribe(name)) {
      handled.push(payload);
      await bob.close();
    }
  };
  await rejects(reading(), r.Unavailable, "closed");
  equal(handled, [1]);
}

export async function aTaskEndsWhateverItsHandlerDoes({ name, as, reported }) {
  const [ann, bob, stopping] = [await as("ann"), await as("bob"), new AbortController()];
  let hanging;
  const handlers = {
    returns: () => 2n ** 60n,
    throwsOnce: (task) => (task.attempt === 1 ? null.x : task.attempt),
    throwsNoError: () => Promise.reject(Object.create(null)),
    returnsNoJson: () => new Map(),
    returnsTooMuch: () => LARGE + LARGE,
    fails: (task) => task.fail("\ud800 no such branch"),
    finishesTwice: async (task) => {
      await task.done("first");
      await rejects(task.done("second"), r.Conflict);
    },
    hangs: (task) => ((hanging = task), never),
  };
  const options = { concurrency: 2, signal: stopping.signal };
  const working = bob.work(name, "q", (task) => handlers[task.payload](task), options);
  const ask = (payload) => ann.ask(name, payload, { queue: "q", maxAttempts: 2 });
  const hung = ask("hangs");
  equal((await ask("returns")).payload, 2n ** 60n);
  equal((await ask("throwsOnce")).payload, 2);
  equal([reported.length, reported[0].cause.name], [1, "TypeError"]);
  equal((await ask("finishesTwice")).payload, "first");
  await rejects(ask("throwsNoError"), r.DeadTask, "has no text");
  await rejects(ask("returnsNoJson"), r.DeadTask, "Map");
  await rejects(ask("returnsTooMuch"), r.DeadTask, "limit");
  const dead = await rejects(ask("fails"), r.DeadTask, "no such branch");
  equal(reported.length, 7);

  equal([hanging.isLost, hanging.signal.aborted], [false, false]);
  stopping.abort();
  await working;
  equal([hanging.isLost, hanging.signal.aborted], [true, true]);
  await rejects(hanging.done(), r.Conflict);
  equal(await ann.queues(name), [{ name: "q", waiting: 1, delayed: 0, claimed: 0, dead: 4 }]);
  await ann.discardTask(name, "q", (await ann.listTasks(name, "q"))[0].task.seq);
  await ann.resendTask(name, "q", dead.seq);
  const second = bob.work(name, "q", (task) => task.attempt);
  equal((await hung).payload, 2);
  await until(
    async () => (await ann.queues(name))[0].waiting + (await ann.queues(name))[0].claimed === 0,
  );
  equal((await ann.queues(name))[0].dead, 2);
  await bob.close();
  await second;
}

export async function aLockHasOneHolderAndIsGivenBack({ root, name, as, client, reported }) {
  const [ann, bob] = [await as("ann"), await as("bob")];
  const holders = async () =>
    (await root.locks({ prefix: name })).map(({ holder, waiters }) => [holder, waiters]);
  const first = await ann.lock(name);
  await rejects(bob.lock(name, { waitMs: 0 }), r.Conflict);
  await rejects(bob.lock(name, { waitMs: 100 }), r.Conflict, "still held");
  const early = new AbortController();
  const abandoned = bob.lock(`${name}/free`, { ttlMs: 600_000, signal: early.signal });
  early.abort();
  await rejects(abandoned, r.Aborted);
  await until(async () => JSON.stringify(await holders()) === JSON.stringify([[ann.id, 0]]));

  const waiting = root.lock(name, { ttlMs: 2000, waitMs: Infinity });
  await until(async () => (await holders())[0][1] === 1);
  await ann.close();
  const second = await waiting;
  equal([first.isLost, first.signal.aborted, second.fence > first.fence], [true, true, true]);
  await root.publish(name, "a", { a: 1 }, { fence: second });
  equal(await root.unlock(name), "root");
  await rejects(root.publish(name, "a", { a: 2 }, { fence: second }), r.Conflict);
  await until(() => second.signal.aborted && reported.length);
  equal(
    reported.map((each) => each.name),
    ["Conflict"],
  );

  const other = client();
  const lease = await other.lease();
  await other.publish(name, "a", { leased: 1 }, { lease });
  await lease.release();
  await until(async () => !("leased" in (await root.get(name, "a")).data));
}

export async function aLockOutlastsThrottledTimersButNotSleep({ root, name, reported }) {
  const [{ setTimeout }, { now }] = [globalThis, Date];
  globalThis.setTimeout = (act, ms = 0) => setTimeout(act, ms + 1000);
  const lock = await root.lock(name, { ttlMs: 5000 });
  await sleep(5000);
  globalThis.setTimeout = setTimeout;
  equal([lock.isLost, (await root.locks({ prefix: name })).length], [false, 1]);
  Date.now = () => now() + 5000; // As on waking, where the monotonic clock stood still.
  equal(lock.isLost, true);
  await until(() => lock.signal.aborted && reported.length);
  Date.now = now;
  equal(lock.signal.reason instanceof r.Conflict, true);
}

export async function closingEndsEveryWait({ root, name, as }) {
  const bob = await as("bob");
  await root.lock(name);
  const messages = await bob.subscribe(name);
  const waits = [
    messages.next(),
    bob.lock(name, { waitMs: Infinity }),
    bob.ask(name, 1, { queue: "none" }),
  ];
  const working = bob.work(name, "q", () => never);
  await root.send(name, 1, { queue: "q" });
  await until(async () => (await root.queues(name)).at(-1).claimed);
  await until(async () => (await root.locks({ prefix: name }))[0].waiters);
  const closing = bob.close();
  waits.push(
    bob.lease(),
    bob.work(name, "q", () => 1),
  );
  await Promise.all([
    closing,
    working,
    ...waits.map((wait) => rejects(wait, r.Unavailable, "closed")),
  ]);
  equal((await root.locks({ prefix: name }))[0].waiters, 0);
  equal((await root.listTasks(name, "q", { state: "waiting" }))[0].attempts, 1);
}
