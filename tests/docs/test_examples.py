"""Every example that needs no Docker, page by page, as written but for its ports."""

import asyncio
import re
import shlex
import shutil
import subprocess
import sys
import textwrap

import pytest
from playwright.async_api import async_playwright

from support.manual import examples, on_ports_of
from support.real import CHECKOUT, DOC, RealCluster, free_nodes, until
from support.shell import run_shell, user_variables

pytestmark = pytest.mark.long

EXAMPLES = examples("test-docs")
# In the manual these have a terminal of their own.
ENDLESS = re.compile(
    r"^(raftcast (watch|listen|mirror|work|publish .* --lease)|curl --no-buffer) .*[^\\\n]$"
    r"|^grpcurl .*\n.*/Watch$",
    re.M,
)
ENDLESS_NODE = re.compile(r"^raftcast serve .*\\\n.*[^&\\\n]$", re.M)
IN_BACKGROUND = """
endless() {
    output=$(mktemp output-XXXX)
    eval "exec $1" > "$output" 2>&1 &
    pids+=($!)
    until [ -s "$output" ]; do kill -0 $!; sleep 0.05; done
}
"""
STILL_RUNNING = """
find . -name 'output-*' -exec cat {} ';' -delete
for pid in "${pids[@]}"; do kill $pid; done
"""
STORY = "docs/platform.md"
# What the text around an example takes for granted.
EARLIER_VERSIONS = {"docs/files.md": 3}


@pytest.fixture
def folder(tmp_path):
    (folder := tmp_path / "user").mkdir()
    (folder / "deploy").symlink_to(CHECKOUT / "deploy")
    (folder / "app.yaml").write_text("db: {host: 10.0.0.6, pool: 30}\n")
    (folder / "app.json").write_text('{"db": {"pool": 40}}')
    for name, script in {
        "systemctl": 'echo "reloaded"',
        "curl": f'exec {shutil.which("curl")} --fail-with-body --silent --show-error "$@"',
    }.items():
        (folder / name).write_text(f"#!/bin/sh\n{script}\n")
        (folder / name).chmod(0o755)
    return folder


async def run_console(code, cluster, folder):
    nodes = free_nodes(3) if "raftcast serve" in code else list(cluster.nodes.values())
    variables = user_variables() | {"RAFTCAST_ENDPOINTS": ",".join(str(n.grpc) for n in nodes)}
    variables["NODE_PID"] = str(cluster.processes["n1"].pid)
    variables["PATH"] = f"{folder}:{variables['PATH']}"
    code = on_ports_of(nodes, code)
    for pattern in (ENDLESS, ENDLESS_NODE):
        code = pattern.sub(lambda line: f"endless {shlex.quote(line[0])}", code)
    printed = await run_shell(IN_BACKGROUND + code + STILL_RUNNING, folder, variables)
    assert "error:" not in printed


async def run_python(code, cluster, folder):
    code = on_ports_of(list(cluster.nodes.values()), code)
    if code.startswith("async with"):
        body = textwrap.indent(code, "    ")
        code = f"import asyncio\nfrom raftcast.client import *\nasync def main():\n{body}"
        code += "asyncio.run(main())"
    if "def view(" in code:
        code += "print(view(None))"
    program = await asyncio.create_subprocess_exec(
        sys.executable, "-u", "-c", code, cwd=folder, stdout=subprocess.PIPE
    )
    try:
        if "message.reply" in code:
            await until_it_answers(cluster, re.search(r'token="(\w+)"', code)[1])
        elif "async for change" in code:  # It goes on for ever, with a line for each version.
            assert await program.stdout.readline()
            assert (await program.stdout.readline()).startswith(b"1 {")
        else:
            assert b"20" in await program.stdout.read()
            assert await program.wait() == 0
    finally:
        if program.returncode is None:
            program.kill()
        await program.communicate()


async def until_it_answers(cluster, name):
    async with cluster.client(token="tester") as client, client.subscribe("deploys") as messages:
        await client.send("deploys", "are you there?", to=[name])
        async for message in messages:
            if message.sender == name and message.to == ["tester"]:
                assert "thanks" in message.payload["text"]
                return


async def run_js(code, cluster, _folder):
    lines = []
    async with async_playwright() as playwright:
        browser = await playwright.chromium.launch(executable_path=shutil.which("chromium"))
        page = await browser.new_page()
        await page.goto(f"http://{cluster.nodes['n1'].http}/healthz")
        page.on("console", lambda message: lines.append(message.text))
        await page.add_script_tag(content=on_ports_of(list(cluster.nodes.values()), code))
        for frame in ("welcome", "subscribed", "snapshot", "receipt"):
            await until(lambda frame=frame: f"type: {frame}," in "".join(lines))
    assert "type: error" not in "".join(lines)


RUNNERS = {"console": run_console, "python": run_python, "js": run_js}


@pytest.mark.parametrize("page", sorted({example.page for example in EXAMPLES}))
async def test_the_examples_work_in_order(tmp_path, folder, page):
    with RealCluster(tmp_path) as cluster:
        await cluster.start_all()
        async with cluster.client() as client:
            for number in range(EARLIER_VERSIONS.get(page, 0)):
                await client.publish(*DOC, {"earlier": number})
                await client.publish("shop", "staging", {"earlier": number})
        own = [example for example in EXAMPLES if example.page == page]
        if page == STORY:  # One terminal, with a mirror that runs throughout.
            own = [own[0]._replace(code="".join(example.code for example in own))]
        for example in own:
            await RUNNERS[example.language](example.code, cluster, folder)
