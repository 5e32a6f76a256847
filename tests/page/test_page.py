"""The page, in headless Chromium. Screenshots go to build/screenshots."""

import asyncio
import contextlib
import itertools
import math
import re
import shutil
from pathlib import Path

import pytest
from playwright.async_api import async_playwright, expect

from raftcast.cli.local_cluster import LocalCluster

from support.real import ROOT_TOKEN, RealCluster, until

pytestmark = pytest.mark.long
expect.set_options(timeout=20_000)

SCREENSHOTS = Path(__file__).parents[2] / "build" / "screenshots"
MARKUP = "<img src=x onerror=alert(1)>"


@pytest.fixture
async def cluster(tmp_path):
    with RealCluster(tmp_path, root_token=ROOT_TOKEN) as cluster:
        await cluster.start_all()
        yield cluster


@pytest.fixture
async def root(cluster):
    async with cluster.client(token=ROOT_TOKEN) as client:
        yield client


@pytest.fixture
async def page(cluster):
    """It fails on a script error, a dialog, or a request that is not a read from a node."""
    program = shutil.which("chromium") or shutil.which("chromium-browser")
    assert program, "these tests need Chromium on the PATH"
    faults, nodes = [], tuple(f"http://{node.http}/" for node in cluster.nodes.values())

    def check(request):
        if not request.url.startswith(nodes) or request.method != "GET" or "rct_" in request.url:
            faults.append(request)

    async with async_playwright() as playwright:
        browser = await playwright.chromium.launch(executable_path=program)
        page = await browser.new_page(viewport={"width": 1280, "height": 760}, locale="en-GB")
        page.on("pageerror", lambda error: faults.append(error))
        page.on("dialog", lambda dialog: faults.append(dialog))
        page.on("request", check)
        await page.goto(nodes[0])
        yield page
        await browser.close()
    assert not faults


async def sign_in(page, token):
    await page.get_by_label("Token").fill(token)
    await page.get_by_role("button", name="Open").click()


async def shoot(page, name):
    await page.screenshot(path=SCREENSHOTS / f"{name}.png")


async def test_it_asks_for_a_token_and_shows_only_what_that_may_see(page, root):
    await root.publish("shop", "prod", {"a": 1})
    await root.publish("payroll", "prod", {"a": 1})
    token = await root.create_token("reader", ["read:shop/*"])
    await sign_in(page, "wrong")
    await expect(page.get_by_role("alert")).to_contain_text("not valid")
    await shoot(page, "sign-in")
    await sign_in(page, token.secret)
    await expect(page.locator("nav a bdi")).to_have_text(["shop/prod"])
    await page.goto(page.url.partition("#")[0] + "#document/payroll%2Fprod")
    await expect(page.locator("#detail")).to_contain_text("lacks the grant read:payroll/prod")
    await page.reload()
    await expect(page.locator("#connection")).to_contain_text("reader")
    await root.revoke_token(token.id)
    await expect(page.get_by_role("alert")).to_contain_text("revoked")
    await expect(page.locator("#overview")).to_be_hidden()


async def test_users_text_stays_text_and_looking_changes_nothing(cluster, page, root):
    name = f"{MARKUP} #?&=+%/é"
    tokens = await cluster.mint(name, grants=["admin"])
    await root.publish("p", name, {MARKUP: MARKUP, "big": 2**64 + 1}, comment=f"{MARKUP}\u202e")
    await root.send(name, {"text": MARKUP}, to=[name], kind=MARKUP)
    await sign_in(page, tokens[name])
    await expect(page.locator(".values .value")).to_have_text([f'"{MARKUP}"', str(2**64 + 1)])
    await expect(page.locator(".full-comment")).to_have_text(f"{MARKUP}\\u202e")
    assert await page.locator("main img").count() == 0
    await page.locator("nav a").last.click()
    await expect(page.locator("article p")).to_have_text([MARKUP])
    assert await page.locator("main img").count() == 0
    assert await root.who(name) == []
    assert await cluster.metric("n1", "raftcast_broker_waiting") == 1


@pytest.mark.parametrize("parts", [0, 3], ids=["small", "too many keys to list"])
async def test_it_shows_a_delete_and_its_undoing(page, root, parts):
    await root.publish("shop", "old", {"a": 1})
    for part in range(parts):
        await root.publish("shop", "old", {f"{part}{n:0500}": 1 for n in range(1000)})
    await sign_in(page, ROOT_TOKEN)
    await page.locator("nav a").click()
    await root.delete("shop", "old")
    await expect(page.locator("#detail .badge.bad")).to_have_text("deleted")
    await expect(page.locator("#detail")).to_contain_text("This version deleted the document")
    await expect(page.locator(".difference .row.removed").first).to_be_visible()
    await expect(page.locator("nav a")).to_have_count(0)
    await shoot(page, f"deleted-{parts}")
    await root.rollback("shop", "old", 1)
    await expect(page.locator(".values .key")).to_have_text(["a"])
    await expect(page.locator("#detail .badge.bad")).to_have_count(0)


async def test_it_shows_a_files_changes_as_text_and_a_redaction_as_such(page, root):
    middle = "".join(f"  option{n}: {n}\n" for n in range(9))
    old = f"# Shop\ndb:\n  password: hunter2\n{middle}pool: 20\n"
    new = old.replace("hunter2", "rotated").replace("pool: 20", f"pool: 30  # {MARKUP}")
    for text in (old, new):
        await root.publish_file("shop", "prod", text, format="yaml")
    await sign_in(page, ROOT_TOKEN)
    await expect(page.locator(".removed .text")).to_have_text(["password: hunter2", "pool: 20"])
    await expect(page.locator(".added .number")).to_have_text(["3", "13"])
    await expect(page.locator(".difference .gap")).to_have_count(1)
    await expect(page.locator(".file .text")).to_have_text(new.splitlines())
    assert await page.locator("main img").count() == 0
    await shoot(page, "file")

    await root.redact("shop", "prod", "db.password")
    await expect(page.locator(".versions .badge")).to_have_text(["redacted"])
    await expect(page.locator("#detail")).not_to_contain_text("hunter2")
    await page.get_by_role("button", name="v1").click()
    await expect(page.locator("#detail")).to_contain_text("This version was redacted")
    await expect(page.locator(".row.redacted .key")).to_have_text(["db.password"])
    await shoot(page, "redacted")

    await page.get_by_role("button", name="Follow the newest").click()
    for parity in (0, 1):  # Too much differs to search for what does not.
        text = "".join(f"{n * 2 + parity}\n" for n in range(100_000))
        await root.publish_file("shop", "prod", text, format="raw")
    await expect(page.locator(".difference")).to_contain_text("And 199,500 more")
    await expect(page.locator(".values")).to_have_count(0)


async def test_it_shows_each_versions_difference_and_moves_when_its_node_dies(cluster, page, root):
    await sign_in(page, ROOT_TOKEN)
    await expect(page.locator("#health")).to_contain_text("Healthy: 3 of 3")
    await expect(page.locator("#detail")).to_contain_text("raftcast publish")
    await shoot(page, "empty")
    await root.publish("shop", "prod", {"a": 1, "b": 1})
    await root.publish("shop", "prod", {"a": 2}, delete=["b"])
    await expect(page.locator(".removed")).to_have_text(["a1", "b1"])
    await expect(page.locator(".added")).to_have_text(["a2"])
    await page.get_by_role("button", name="v1").click()
    await expect(page.locator(".added")).to_have_text(["a1", "b1"])
    await page.get_by_role("button", name="Follow the newest").click()

    cluster.kill("n1")
    await root.publish("shop", "prod", {"a": 3})
    await expect(page.locator(".added")).to_have_text(["a3"])
    await expect(page.locator("#connection")).to_contain_text(re.compile("on n[23]"))
    await expect(page.get_by_role("row", name="n1")).to_contain_text("unreachable")
    await expect(page.locator("#health")).to_contain_text("Degraded: 2 of 3")
    await shoot(page, "degraded")
    cluster.kill("n2"), cluster.kill("n3")
    await expect(page.locator("#health")).to_contain_text("No node answers")
    await cluster.restart(*cluster.nodes)
    await expect(page.locator("#health")).to_contain_text("Healthy")


async def test_the_token_does_not_go_to_another_cluster_at_a_nodes_address(cluster, page, tmp_path):
    await sign_in(page, ROOT_TOKEN)
    await expect(page.locator("#health")).to_contain_text("Healthy")
    for node in cluster.nodes:
        cluster.kill(node)
    await expect(page.locator("#health")).to_contain_text("No node answers")
    address, paths = f"http://{cluster.nodes['n2'].http}", []
    with LocalCluster([cluster.nodes["n2"]], tmp_path / "other") as other:
        await other.start_all()
        page.on("request", lambda request: paths.append(request.url.removeprefix(address)))
        await until(lambda: paths.count("/readyz") >= 3)
    assert not [path for path in paths if path.startswith("/v1")]


async def test_a_busy_cluster(cluster, page, root):
    """The README's picture comes from here."""
    tokens = await cluster.mint("ana", "deploy-bot", "reviewer", "triage", grants=["admin"])
    async with contextlib.AsyncExitStack() as stack:
        clients = {
            name: await stack.enter_async_context(cluster.client(node, token=tokens[name]))
            for name, node in zip(tokens, itertools.cycle(cluster.nodes))
        }
        ana, bot, reviewer, triage = clients.values()
        await fill_documents(ana, bot)
        for client in clients.values():
            await stack.enter_async_context(client.subscribe("deploys"))
            for _ in range(60):
                await stack.enter_async_context(client.mirror("edge", "routes"))
        await stack.enter_async_context(triage.subscribe("incidents"))
        await triage.close()
        await bot.send(
            "deploys", {"text": "Build 4182 of shop is ready for prod."}, mentions=["ana"]
        )
        await reviewer.send("deploys", {"tests": 912, "failed": 0}, kind="report")
        await ana.send("deploys", {"text": "Go ahead, to a quarter of the traffic."})
        await bot.send("deploys", {"text": "The pool was near its limit."}, to=["ana"])
        await bot.send("deploys", {"text": "Not for Ana."}, to=["reviewer"])

        await sign_in(page, tokens["ana"])
        await page.get_by_role("link", name="shop/prod").click()
        for number in range(150):  # A load that rises and falls, for the charts.
            writes = range(1 + round(8 * (1 + math.sin(number / 11))))
            publishes = (bot.publish("edge", "routes", {"weight": n}) for n in writes)
            await asyncio.gather(asyncio.sleep(0.15), *publishes)
        await expect(page.locator("figure strong")).to_have_text([re.compile("[1-9]")] * 3)
        await expect(page.locator("figure strong").last).to_have_text("183")  # 3 x 61.
        await shoot(page, "document")
        await page.get_by_role("link", name="deploys").click()
        await expect(page.locator("article")).to_have_count(4)
        await expect(page.locator(".offline p")).to_have_text(["triage"])
        await page.emulate_media(color_scheme="dark")
        await shoot(page, "room")
        await page.set_viewport_size({"width": 390, "height": 1300})
        assert await page.evaluate("document.documentElement.scrollWidth") <= 390
        await shoot(page, "narrow")


async def fill_documents(ana, bot):
    first = {
        "cache.ttl_seconds": 300,
        "checkout.currencies": ["EUR", "USD"],
        "db.host": "10.0.0.4",
        "db.pool": 10,
        "flags.legacy_cart": True,
        "log.level": "info",
    }
    for name in ("shop/prod", "shop/staging", "billing/prod", "edge/routes"):
        await bot.publish(*name.split("/"), first, comment="Import app.yaml")
    for author, values, deleted, comment in (
        (ana, {"db.host": "10.0.0.5"}, [], "Move to the new database"),
        (bot, {"flags.new_cart": 0.05}, [], "Try the new cart on 5%"),
        (ana, {"checkout.currencies": ["EUR", "JPY", "USD"]}, [], "Sell in yen"),
        (bot, {"cache.ttl_seconds": 120}, [], "Fresher prices"),
        (ana, {"db.pool": 20, "flags.new_cart": 1}, ["flags.legacy_cart"], "The new cart for all"),
    ):
        await author.publish("shop", "prod", values, delete=deleted, comment=comment)
