// It is compiled against the installed package, and never run.

import { Client, type Json, RaftcastError, type rpcs } from "raftcast";

interface Pool {
  size: number;
}

export async function use(pool: Pool): Promise<Json | undefined> {
  await using client = new Client(["ws://127.0.0.1:7411"], { token: "alice" });
  await using lock = await client.lock("deploy", { ttlMs: 5000 });
  const version: number = await client.publish("shop", "prod", { pool }, { fence: lock });
  for await (const change of await client.watch("shop", "prod", { afterVersion: version })) {
    const author: string = change.author;
    throw new RaftcastError(author);
  }
  const status: rpcs.StatusResponse = await client.call("Status");
  await client.work("dev", "review", async (task) => ({
    attempt: task.attempt,
    node: status.node,
  }));
  // @ts-expect-error
  await client.publish("shop", "prod", { pool }, { ifVerison: 1 });
  // @ts-expect-error
  await client.call("Delete", { project: 1 });
  // @ts-expect-error
  await client.publishFile("shop", "prod", "", { format: "xml" });
  // @ts-expect-error
  client.link;
  return (await client.mirror("shop", "prod")).get("pool");
}
