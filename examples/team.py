"""A lead and three workers share 100 tasks. Start `raftcast dev`, then run this.

With no arguments the whole team runs in one process. To kill some of it, start each by itself:

    python team.py ann & python team.py bob & python team.py cat &
    python team.py lead
    python team.py newcomer

`raftcast dev` has no authentication, so a token is simply a name.
"""

import argparse
import asyncio
import uuid

from raftcast.client import AsyncClient, Conflict, Task, Unavailable

WORKERS = ["ann", "bob", "cat"]
FILES = ["api.py", "cart.py", "db.py", "login.py", "search.py"]
TASK_COUNT, BAD_TASK = 100, 13
TTL = 4  # Seconds for which a dead worker keeps its task and its lock from the others.


async def lead(client: AsyncClient, room: str) -> None:
    await client.configure_room(room, history="shared")
    await client.send(room, {"text": f"today we make {TASK_COUNT} edits"})
    answer = await client.ask(room, {"text": "is main green?"}, to=WORKERS)
    print(f"lead: {answer.sender} says {answer.payload['text']}")

    open_tasks = {}
    for number in range(TASK_COUNT):
        file = "missing.py" if number == BAD_TASK else FILES[number % len(FILES)]
        receipt = await client.send(room, {"edit": number, "file": file}, queue="edits")
        open_tasks[receipt.seq] = number

    dead = 0
    async with client.subscribe(room) as inbox:  # Outcomes that came meanwhile have waited.
        async for message in inbox:
            if not message.outcome:
                continue
            number = open_tasks.pop(message.reply_to or 0)  # A task ends only once.
            if message.outcome == "done":
                print(f"lead: edit {number} is done, by {message.sender}")
            else:
                dead += 1
                print(f"lead: edit {number} is dead: {message.payload['reason']}")
            if not open_tasks:
                break
    await client.send(room, {"text": f"{TASK_COUNT - dead} done, {dead} dead"})
    await client.send(room, {"text": "go home"}, to=WORKERS, kind="stop")


async def worker(client: AsyncClient, room: str, name: str) -> None:
    async with asyncio.TaskGroup() as group, client.subscribe(room) as inbox:
        working = group.create_task(take_tasks(client, room, name))
        async for message in inbox:
            if message.kind == "stop":
                break
            if message.to:  # It may be delivered again, but it is answered once.
                await message.reply({"text": "yes"}, once=True)
        working.cancel()


async def take_tasks(client: AsyncClient, room: str, name: str) -> None:
    async with client.work(room, "edits", ttl=TTL) as tasks:
        async for task in tasks:
            try:
                await edit(client, room, name, task)
            except (FileNotFoundError, Conflict, Unavailable) as error:
                if not task.is_lost:
                    await task.retry(error, delay=0.5)
            # Otherwise the task is done when the loop asks for the next.


async def edit(client: AsyncClient, room: str, name: str, task: Task) -> None:
    """A file here is a key that lists its edits. Without the lock, some would be overwritten."""
    file, number = task.payload["file"], task.payload["edit"]
    if file not in FILES:
        raise FileNotFoundError(file)
    async with client.lock(f"{room}/{file}", ttl=TTL) as lock:
        print(f"{name}: edit {number} of {file}")
        edits = (await client.get(room, "files")).data.get(file, [])
        await asyncio.sleep(0.05)  # The work.
        if number not in edits:  # A worker may have died between its edit and the task's end.
            await client.publish(room, "files", {file: [*edits, number]}, fence=lock)


async def newcomer(client: AsyncClient, room: str) -> None:
    await client.join(room)
    for message in await client.messages(room):  # The broadcasts, but no direct message.
        print(f"newcomer: {message.sender} said {message.payload['text']}")


async def play(name: str, room: str, endpoints: list[str]) -> None:
    first = WORKERS.index(name) % len(endpoints) if name in WORKERS else 0  # Each has its own node.
    async with AsyncClient(endpoints[first:] + endpoints[:first], token=name) as client:
        if name in WORKERS:
            await worker(client, room, name)
        else:
            await (lead if name == "lead" else newcomer)(client, room)


async def main() -> None:
    parser = argparse.ArgumentParser(description="A team that shares tasks.")
    parser.add_argument("name", nargs="?", choices=["lead", *WORKERS, "newcomer"])
    parser.add_argument("--room", default="team", help="Give each run by parts a new one.")
    parser.add_argument("--endpoints", default="127.0.0.1:7401,127.0.0.1:7402,127.0.0.1:7403")
    given = parser.parse_args()
    endpoints = given.endpoints.split(",")
    if given.name:
        await play(given.name, given.room, endpoints)
    else:
        room = f"{given.room}-{uuid.uuid4().hex[:6]}"
        await asyncio.gather(*(play(name, room, endpoints) for name in ["lead", *WORKERS]))
        await play("newcomer", room, endpoints)


asyncio.run(main())
