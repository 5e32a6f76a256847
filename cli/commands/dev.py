"""The command that runs a whole cluster on this machine."""

import asyncio
import contextlib
import signal
from collections.abc import Coroutine
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from raftcast.cli.command import examples
from raftcast.cli.layout import (
    CLUSTER_SIZES,
    DEFAULT_BASE_PORT,
    DEFAULT_NODES,
    MOST_LOCAL_NODES,
    PORT_SPAN,
    LocalNode,
    as_relays,
    local_nodes,
)
from raftcast.cli.local_cluster import LocalCluster, check_ports
from raftcast.cli.output import say, say_stderr, say_table
from raftcast.cluster.storage.disk import Folder
from raftcast.core.addresses import Address
from raftcast.core.errors import FatalError

if TYPE_CHECKING:
    from raftcast.client import AsyncClient

# Long enough to look at a degraded cluster.
RESTART_SECONDS = 10.0
_POLL_SECONDS = 0.1


@examples("dev", "dev --relays 2", "dev --nodes 1 --port 8400")
def dev(
    nodes: Annotated[
        int, typer.Option(metavar="1|3|5", help="How many nodes to run.")
    ] = DEFAULT_NODES,
    relays: Annotated[
        int, typer.Option(metavar="N", min=0, help="How many relays to run, on the next ports.")
    ] = 0,
    port: Annotated[
        int,
        typer.Option(
            min=1,
            max=65_535 - PORT_SPAN,
            help="Node n takes PORT+n for gRPC, PORT+10+n for HTTP and PORT+20+n for its peers.",
        ),
    ] = DEFAULT_BASE_PORT,
    data_dir: Annotated[
        Path, typer.Option(metavar="DIR", help="The folder for data and logs, kept between runs.")
    ] = Path(".raftcast"),
) -> None:
    """Run a cluster on loopback, without authentication, until interrupted."""
    if nodes not in CLUSTER_SIZES:
        raise typer.BadParameter("a cluster has 1, 3 or 5 nodes", param_hint="'--nodes'")
    if nodes + relays > MOST_LOCAL_NODES:
        raise typer.BadParameter(
            f"there are ports for {MOST_LOCAL_NODES - nodes} at most", param_hint="'--relays'"
        )
    members = local_nodes(nodes + relays, port)
    try:
        check_ports(members)
    except FatalError as error:
        raise FatalError(f"{error} (is a cluster running already? --port moves this one)") from None
    with contextlib.closing(Folder(data_dir)), LocalCluster(members[:nodes], data_dir) as cluster:
        work = _run(cluster, as_relays(members[nodes:]), is_default=port == DEFAULT_BASE_PORT)
        asyncio.run(_run_until_signalled(work))


async def _run_until_signalled(work: Coroutine[None, None, None]) -> None:
    running = asyncio.create_task(work)
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        asyncio.get_running_loop().add_signal_handler(number, running.cancel)
    await asyncio.wait([running])
    if not running.cancelled():
        running.result()


async def _start(cluster: LocalCluster, relays: list[LocalNode]) -> None:
    """The folder may be of a run with other flags, or in which the members were changed."""
    is_new = not any(cluster.data_dir.glob("n[0-9]"))
    for node in cluster.nodes:
        cluster.start(node)
    staying = list(cluster.nodes)
    while True:
        try:
            await cluster.wait_until_ready(*staying)
            break
        except FatalError:
            if not (removed := set(filter(cluster.was_removed, staying))):
                raise
            staying = [node for node in staying if node not in removed]
    if not staying:
        raise FatalError(f"every node in {cluster.data_dir} was removed: give another --data-dir")
    if not is_new:
        await _restore_members(cluster, staying, relays)
    if relays:
        await cluster.set_relays(relays)


async def _restore_members(
    cluster: LocalCluster, staying: list[str], relays: list[LocalNode]
) -> None:
    from raftcast.client import AsyncClient

    wanted = {node.id: node for node in (*cluster.nodes.values(), *relays)}
    removed = [node for node in cluster.nodes if node not in staying]
    async with AsyncClient(cluster.endpoints(first=staying[0])) as client:
        stored = {node.id: node.peer_address for node in await client.nodes()}
        # By the folders and not by the ids, since `..` is an id too.
        for folder in cluster.data_dir.glob("r[0-9]"):
            if folder.name in stored and folder.name not in wanted:
                await client.remove_member(folder.name)
                cluster.forget(folder.name)
        await _move_to_new_ports(client, stored, wanted)
        for node in removed:
            cluster.forget(node)
            if node not in stored:
                await client.add_member(node, str(wanted[node].raft))
            cluster.start(cluster.add_machine(wanted[node], via=staying[0]).id)
    await cluster.wait_until_ready(*removed)


async def _move_to_new_ports(
    client: "AsyncClient", stored: dict[str, str], wanted: dict[str, LocalNode]
) -> None:
    moves = [node for node in wanted.values() if stored.get(node.id) not in (None, str(node.raft))]
    # The new ports may overlap the old, and each must be free when its turn comes.
    if moves and moves[0].raft.port > Address.parse(stored[moves[0].id]).port:
        moves.reverse()
    for node in moves:
        await client.move_member(node.id, str(node.raft))


async def _run(cluster: LocalCluster, relays: list[LocalNode], is_default: bool) -> None:
    await _start(cluster, relays)
    say(f"Raftcast is ready. Data and logs are in {cluster.data_dir}. Ctrl-C stops it.", "")
    say_table(
        [
            ("NODE", "GRPC", "HTTP", "PID"),
            *((n.id, n.grpc, n.http, cluster.processes[n.id].pid) for n in cluster.nodes.values()),
        ]
    )
    say(
        "",
        f"Look at it on http://{next(iter(cluster.nodes.values())).http}, or in other terminals:",
    )
    if not is_default:
        say(f"  export RAFTCAST_ENDPOINTS={','.join(cluster.endpoints())}")
    say("  raftcast watch shop/prod", "  raftcast publish shop/prod db.host=10.0.0.5 db.pool:=20")
    await asyncio.gather(*(_keep_running(cluster, node) for node in cluster.nodes))
    raise FatalError("no node is left running")


async def _keep_running(cluster: LocalCluster, node: str) -> None:
    """Restart a node whenever it ends, until it is removed or a restart fails."""
    while True:
        while (code := cluster.processes[node].poll()) is None:  # noqa: ASYNC110
            await asyncio.sleep(_POLL_SECONDS)
        if cluster.was_removed(node):
            say_stderr(f"{node} was removed; the next `raftcast dev` adds it again")
            return
        cause = f"signal {-code}" if code < 0 else cluster.last_log_line(node)
        say_stderr(f"{node} ended ({cause}); it starts again in {RESTART_SECONDS:g} s")
        await asyncio.sleep(RESTART_SECONDS)
        cluster.start(node)
        try:
            await cluster.wait_until_ready(node)
        except FatalError as error:
            say_stderr(str(error))
            if (cluster.processes[node].poll() or 0) > 0:
                return
        else:
            say_stderr(f"{node} is back, with pid {cluster.processes[node].pid}")
