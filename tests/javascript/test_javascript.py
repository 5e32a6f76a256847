"""The JavaScript client, installed from `npm pack`'s file, against real nodes.

The scenarios are the functions of steady.js and faults.js. They run in Node and in Chromium.
"""

import asyncio
import contextlib
import json
import re
import shutil
import subprocess
import tomllib
import uuid
from pathlib import Path

import pytest
from aiohttp import web
from aiohttp.test_utils import TestServer
from playwright.async_api import async_playwright

from raftcast.core.names import quoted

from support.manual import examples, on_ports_of
from support.proxy import Proxy
from support.real import CHECKOUT, ROOT_TOKEN, RealCluster

pytestmark = pytest.mark.long

HERE = Path(__file__).parent
STEADY = re.findall(r"^export async function (\w+)", (HERE / "steady.js").read_text(), re.M)
RUN = """async ([file, scenario, given]) =>
  (await import("./world.js")).run((await import(file))[scenario], given)"""
PAGE = """<script type="importmap">
{"imports": {"raftcast": "./node_modules/raftcast/dist/index.js"}}</script>"""


async def run(folder, *command):
    """A program must end by itself, and Node ends one that leaves a rejection unhandled."""
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    process = await asyncio.create_subprocess_exec(*command, cwd=folder, **pipes)
    try:
        async with asyncio.timeout(90):
            printed = (await process.communicate())[0].decode()
    finally:
        if process.returncode is None:
            process.kill()
            await process.wait()
    assert process.returncode == 0, printed
    return printed


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    """A user's project, outside the checkout."""
    checkout, folder = tmp_path_factory.mktemp("checkout"), tmp_path_factory.mktemp("project")
    source, ignore = checkout / "sdk/javascript", shutil.ignore_patterns("dist", "LICENSE")
    shutil.copytree(CHECKOUT / "sdk/javascript", source, ignore=ignore)
    shutil.copy(CHECKOUT / "LICENSE", checkout)
    npm = "npm", "--offline", "--no-audit", "--no-update-notifier", f"--cache={source / 'cache'}"
    asyncio.run(run(source, *npm, "pack"))
    (folder / "package.json").write_text('{"type": "module"}')
    (folder / "index.html").write_text(PAGE)
    asyncio.run(run(folder, *npm, "install", *source.glob("raftcast-*.tgz")))
    for file in HERE.glob("*.[jt]s"):
        shutil.copy(file, folder)
    return folder


async def scripted_node(request):
    """An `old` one knows no calls. The other leaves a version out, and repeats one on a resume."""
    await (socket := web.WebSocketResponse()).prepare(request)
    async for message in socket:
        frame = message.json()
        answer = {"type": "result", "id": frame.get("id")}
        if frame["type"] == "hello":
            assert frame["manualAck"]
            assert frame["skipBacklog"]
            welcome = {"identity": {"id": "root"}, "epoch": "e", "keepaliveMs": 30_000}
            await socket.send_json({"type": "welcome"} | welcome)
        elif request.match_info["kind"] == "old":
            reason = f"there is no frame of type {quoted(frame['type'])}"
            await socket.send_json(
                answer | {"type": "error", "code": "ERR_VALIDATION", "reason": reason}
            )
        elif frame.get("method") == "Watch":
            after = frame["params"].get("afterVersion", 0)
            results = [{"watching": {"version": after, "epoch": "e"}}]
            for version in (1, 2, 3) if after else (1, 3):
                results += [{"changes": {"changes": [{"version": version}], "version": version}}]
            for result in results:
                await socket.send_json(answer | {"result": result})
    return socket


class World:
    """Serves the project to a browser, and causes the faults that a scenario asks for."""

    def __init__(self, cluster, project):
        self.cluster, self.project = cluster, project
        self._stack = contextlib.AsyncExitStack()

    async def __aenter__(self):
        app = web.Application()
        app.router.add_post("/fault/{words:.*}", self._fault)
        app.router.add_get("/scripted/{kind}/ws", scripted_node)
        app.router.add_static("/", self.project)
        server = await self._stack.enter_async_context(TestServer(app))
        self._control = f"http://{server.host}:{server.port}"
        return self

    async def __aexit__(self, *exception):
        await self._stack.aclose()

    def _arguments(self, file, scenario):
        endpoints = [f"ws://{node.http}" for node in self.cluster.nodes.values()]
        given = {"control": self._control, "endpoints": endpoints, "token": ROOT_TOKEN}
        return [f"./{file}.js", scenario, given | {"name": uuid.uuid4().hex}]

    async def node(self, file, *scenarios):
        for scenario in scenarios:
            code = f"await ({RUN})({json.dumps(self._arguments(file, scenario))})"
            assert await run(self.project, "node", "--input-type=module", "--eval", code) == ""

    async def chromium(self, file, *scenarios):
        faults = []
        async with async_playwright() as playwright:
            browser = await playwright.chromium.launch(executable_path=shutil.which("chromium"))
            page = await browser.new_page()
            page.on("pageerror", lambda error: faults.append(error))
            await page.goto(f"{self._control}/index.html")
            for scenario in scenarios:
                await page.evaluate(RUN, self._arguments(file, scenario))
            await browser.close()
        assert not faults

    async def _fault(self, request):
        cluster, answer = self.cluster, None
        match request.match_info["words"]:
            case "leader":
                self._leader = await cluster.leader()
                answer = f"ws://{cluster.nodes[self._leader].http}"
            case "kill/leader":
                cluster.kill(self._leader)
            case "replace":
                shutil.rmtree(cluster.data_dir / self._leader)
                await cluster.restart(self._leader)
            case "proxy":
                self._proxy = await self._stack.enter_async_context(Proxy(cluster.nodes["n1"].http))
                answer = f"ws://{self._proxy.address}"
            case "scripted/old" | "scripted/skipping" as path:
                answer = f"{self._control}/{path}"
            case "silence":
                self._proxy.from_target.clear()
            case "cut":
                self._proxy.cut()
                self._proxy.mend()
            case words:
                raise web.HTTPNotFound(text=words)
        return web.json_response(answer)


@pytest.fixture
async def world(secured, project):
    async with World(secured, project) as world:
        yield world


@pytest.mark.parametrize("scenario", STEADY)
async def test_in_node(world, scenario):
    await world.node("steady", scenario)


async def test_in_chromium(world):
    await world.chromium("steady", *STEADY)


@pytest.mark.parametrize(
    "scenario",
    [
        "aWriteWhoseAnswerIsLostHappensOnce",
        "aSilentNodeIsLeft",
        "anOldNodeIsPassedOverAndAGapIsNeverYielded",
    ],
)
async def test_with_a_bad_link_or_node(world, scenario):
    await world.node("faults", scenario)


async def test_through_a_leaders_death_in_both_and_from_a_full_node(launch, project):
    cluster = await launch("--token-share=subscriptions=20", root_token=ROOT_TOKEN)
    async with World(cluster, project) as world:
        await world.node("faults", "aFullNodeIsLeft")
        await world.node("faults", "nothingIsLostOrRepeatedWhenTheLeaderDies")
        await cluster.restart(*(n for n, p in cluster.processes.items() if p.poll() is not None))
        await cluster.until_healthy()
        await world.chromium("faults", "nothingIsLostOrRepeatedWhenTheLeaderDies")


async def test_when_another_cluster_takes_the_address(launch, project):
    async with World(await launch(size=1, root_token=ROOT_TOKEN), project) as world:
        await world.node("faults", "anotherClustersNumbersAreNotTrusted")


async def test_the_package_has_types_its_licence_and_no_dependency(project):
    assert "Apache License" in (project / "node_modules/raftcast/LICENSE").read_text()
    package = json.loads((project / "node_modules/raftcast/package.json").read_text())
    assert not [name for name in package if "dependencies" in name.lower()]
    python = tomllib.loads((CHECKOUT / "pyproject.toml").read_text())["project"]
    assert package["version"] == python["version"]
    flags = "--strict", "--noEmit", "--target", "es2022", "--module", "nodenext"
    await run(project, "tsc", *flags, "typed.ts")


async def test_the_manuals_examples_print_what_their_comments_say(tmp_path, project):
    with RealCluster(tmp_path, size=1) as cluster:
        await cluster.start_all()
        code = "".join(each.code for each in examples("test-javascript") if each.language == "js")
        code = on_ports_of(list(cluster.nodes.values()), code)
        printed = await run(project, "node", "--input-type=module", "--eval", code)
    assert printed.splitlines() == re.findall(r"console\.log\(.*// (.*)", code)
    assert printed
