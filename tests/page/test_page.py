"""The page, in headless Chromium. Screenshots go to build/screenshots."""

import asyncio
import contextlib
import itertools
import math
import re
import shutil
from pathlib import Path
from urllib.parse import urlsplit

import pytest
from playwright.async_api import async_playwright, expect

from raftcast.cli.local_cluster import LocalCluster

from support.real import ROOT_TOKEN, RealCluster, free_nodes, until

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
    """It fails on a script error, a dialog, a request to elsewhere, or a token in an address."""
    program = shutil.which("chromium") or shutil.which("chromium-browser")
    assert program, "these tests need Chromium on the PATH"
    faults = []

    def check(made):
        is_to_a_node = urlsplit(made.url).netloc in {str(n.http) for n in cluster.nodes.values()}
        if not is_to_a_node or "rct_" in made.url or ROOT_TOKEN in made.url:
            faults.append(made)

    async with async_playwright() as playwright:
        browser = await playwright.chromium.launch(executable_path=program)
        page = await browser.new_page(viewport={"width": 1280, "height": 760}, locale="en-GB")
        page.on("pageerror", lambda error: faults.append(error))
        page.on("dialog", lambda dialog: faults.append(dialog))
        page.on("request", check)
        page.on("websocket", check)
        await page.goto(f"http://{cluster.nodes['n1'].http}/")
        yield page
        await browser.close()
    assert not faults


async def sign_in(page, token):
    await page.get_by_label("Token").fill(token)
    await page.get_by_role("button", name="Open").click()


async def shoot(page, name):
    await page.screenshot(path=SCREENSHOTS / f"{name}.png")


async def shoot_every_way(page, name):
    for scheme, width, height in (
        ("dark", 390, 1700),
        ("light", 390, 800),
        ("dark", 1280, 760),
        ("light", 1280, 760),
    ):
        await page.emulate_media(color_scheme=scheme)
        await page.set_viewport_size({"width": width, "height": height})
        assert await page.evaluate("document.documentElement.scrollWidth") <= width
        await shoot(page, f"{name}-{scheme}-{width}")


def button(page, name):
    return page.get_by_role("button", name=name, exact=True)


async def confirm(page, verb):
    """A click waits for the button to be enabled, which it is once the change has been checked."""
    await button(page, verb).click()
    await expect(page.get_by_role("dialog")).to_have_count(0)


async def replace_in_editor(page, old, new):
    await expect(editor := page.get_by_label("Content")).to_have_value(re.compile(re.escape(old)))
    await editor.fill((await editor.input_value()).replace(old, new))


async def tab_to(page, target):
    await expect(target).to_be_visible()
    for _ in range(40):
        if await target.evaluate("each => each === document.activeElement"):
            return
        await page.keyboard.press("Tab")
    pytest.fail(f"the keyboard does not reach {target}")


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
    await page.locator("nav a[href^='#room']").click()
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
    await page.get_by_role("link", name="shop/old").click()
    await root.delete("shop", "old")
    await expect(page.locator("#detail .badge.bad")).to_have_text("deleted")
    await expect(page.locator("#detail")).to_contain_text("This version deleted the document")
    await expect(page.locator(".difference .row.removed").first).to_be_visible()
    await expect(page.get_by_role("link", name="shop/old")).to_have_count(0)
    await shoot(page, f"deleted-{parts}")
    await expect(page.locator(".heading button")).to_have_count(0)
    while "v1" not in (listed := await page.locator(".version b").all_inner_texts()):
        await button(page, "Older versions").click()  # Large versions make short pages.
        await expect(page.locator(".version b").first).not_to_have_text(listed[0])
    await page.get_by_role("button", name="v1").click()
    await button(page, "Roll back…").click()
    await confirm(page, "Roll back")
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
    cluster.kill("n2")
    await expect(page.locator("#health")).to_contain_text("No leader")
    cluster.kill("n3")
    await expect(page.locator("#health")).to_contain_text("No node answers")
    await cluster.restart(*cluster.nodes)
    await expect(page.locator("#health")).to_contain_text("Healthy")


async def test_it_shows_relays_and_learners_and_an_edit_outlives_its_node(cluster, page, root):
    await root.publish("shop", "prod", {"a": 1})
    relay, learner = free_nodes(5)[3:]
    await root.add_member(relay.id, str(relay.raft), relay=True)
    await root.add_member(learner.id, str(learner.raft))
    cluster.add_machine(relay, via="n1")
    cluster.start(relay.id)
    await sign_in(page, ROOT_TOKEN)
    await expect(page.get_by_role("row", name="n4")).to_contain_text(re.compile(r"n4relay from n"))
    await expect(page.get_by_role("row", name="n5")).to_contain_text("learner, unreachable")
    await expect(page.locator("#health")).to_contain_text("Degraded: 4 of 5")
    await shoot(page, "relay")

    await button(page, "Edit…").click()
    await replace_in_editor(page, "1", "2")
    await expect(button(page, "Publish")).to_be_enabled()
    cluster.kill("n1")
    await confirm(page, "Publish")
    assert [each.changed for each in await root.history("shop", "prod")] == [{"a": 2}, {"a": 1}]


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
        page.on("websocket", lambda socket: paths.append(socket.url))
        await until(lambda: paths.count("/readyz") >= 3)
    assert not [path for path in paths if path.startswith(("/v1", f"ws{address[4:]}"))]


async def test_an_edit_is_checked_first_and_changes_only_what_was_edited(page, root):
    kept = {"big": 2**64 + 1, "float": 1.0, "__proto__": {"2": 0, "1": 1e22}}
    await root.publish("shop", "prod", kept | {"db": {"id": 2**63 + 1, "pool": 20, "load": 2.0}})
    pool = {"properties": {"pool": {"type": "integer"}}}
    await root.set_schema("shop/*", {"properties": {"db": pool}})
    await sign_in(page, ROOT_TOKEN)
    await button(page, "Edit…").click()
    verdict, last = page.locator("dialog .verdict"), '"pool":20'
    await expect(verdict).to_have_text("Nothing would change.")
    for typed, refusal in {
        '"pool":,,': "not valid JSON",
        '"pool":1,"pool":2': "appears twice",
        '"pool":0.12345678901234567890': "would be stored as 0.12345678901234568",
        '"pool":1e999': "would be stored as Infinity",
        f'"pool":"{MARKUP}"': "db.pool",
    }.items():
        await replace_in_editor(page, last, last := typed)
        await expect(verdict).to_contain_text(refusal)
        await expect(button(page, "Publish")).to_be_disabled()
    assert await page.locator("dialog img").count() == 0
    await shoot(page, "schema")

    await replace_in_editor(page, last, '"pool":30')
    await page.keyboard.press("Escape")  # The draft is kept, and so is the version that it is of.
    await root.publish("shop", "prod", {"meanwhile": 1})
    await button(page, "Edit…").click()
    await button(page, "Compare with the newest").click()
    await expect(page.locator("dialog .row .key")).to_have_text(["db", "db"])
    await expect(button(page, "Publish")).to_be_enabled()
    await root.publish("shop", "prod", {"meanwhile": 2})  # After the check, this time.
    await button(page, "Publish").click()
    await expect(verdict).to_contain_text("is at version 3, not 2")
    await shoot(page, "conflict")
    await button(page, "Compare with the newest").click()
    await page.get_by_label("Comment").fill("More")
    await confirm(page, "Publish")
    change = (await root.history("shop", "prod"))[0]
    assert (change.version, change.comment, change.deleted) == (4, "More", [])
    assert repr(change.changed) == repr({"db": {"id": 2**63 + 1, "pool": 30, "load": 2.0}})


async def test_an_edited_file_keeps_every_byte_that_was_not_edited(page, root):
    text = "\ufeff# é\r\na: 1\r\nb: 2\n\r\nc: 3"
    await root.publish_file("shop", "prod", text, format="yaml")
    await sign_in(page, ROOT_TOKEN)
    await button(page, "Edit…").click()
    await expect(page.locator("dialog .verdict")).to_have_text("Nothing would change.")
    await replace_in_editor(page, "a: 1", "a: [")
    await expect(page.locator("dialog .verdict.bad")).to_contain_text("line")
    await replace_in_editor(page, "a: [", "a: 5\nnew: 6")
    added = ["a: 5\\u000d", "new: 6\\u000d"]  # Where line ends are mixed, they are shown.
    await expect(page.locator("dialog .added .text")).to_have_text(added)
    await confirm(page, "Publish")
    assert (await root.get("shop", "prod")).file == text.replace("a: 1", "a: 5\r\nnew: 6")


async def test_the_keyboard_alone_creates_promotes_rolls_back_and_deletes(page, root):
    async def choose(name):
        await tab_to(page, page.get_by_role("button", name=name))
        await page.keyboard.press("Enter")

    async def finish(verb, *fields):
        for text in fields:
            await page.keyboard.type(text)
            await page.keyboard.press("Tab")
        await expect(button(page, verb)).to_be_enabled()
        await page.keyboard.press("Control+Enter")
        await expect(page.get_by_role("dialog")).to_have_count(0)

    await root.publish("shop", "prod", {"a": 1, "b": 1})
    await expect(page.get_by_label("Token")).to_be_focused()
    await page.keyboard.type(f"{ROOT_TOKEN}\n")
    await choose("New…")
    await finish("Publish", "shop/staging", "keys", '{"a": 2}')
    await expect(page.locator("#detail h2")).to_have_text("shop/staging")
    await choose("Promote…")
    await page.keyboard.type("prod")
    await expect(page.locator("dialog .row")).to_have_text(["a1", "a2", "b1"])
    await shoot(page, "promote")
    await finish("Promote")
    assert (await root.get("shop", "prod")).data == {"a": 2}

    await expect(page.locator(".version")).to_have_count(2)
    await choose("v1")
    await expect(page.locator(".version.chosen")).to_contain_text("v1")
    await expect(page.locator(".version.chosen")).to_be_focused()  # Though it was drawn again.
    await choose("Roll back…")
    await finish("Roll back")
    assert (await root.get("shop", "prod")).data == {"a": 1, "b": 1}
    await choose("Delete…")
    await expect(page.locator("dialog .removed")).to_have_text(["a1", "b1"])
    await finish("Delete")
    assert [each.branch for each in await root.list_documents()] == ["staging"]


async def test_it_offers_only_what_the_token_may_do(page, root):
    for branch in ("prod", "prod", "staging"):
        await root.publish("shop", branch, {"a": 1})
    actions = page.locator(".heading button, nav button.small")
    for grants, offered in (
        (["read:*"], []),
        (["read:*", "write:s*/*ing"], ["New…", "Promote…"]),
        (["write:*p/p*"], ["New…", "Edit…", "Promote…", "Delete…"]),
    ):
        await sign_in(page, (await root.create_token("someone", grants)).secret)
        await expect(page.locator(".values .key")).to_have_text(["a"])
        await expect(page.locator("nav h3")).to_have_text(["Documents", "Rooms"])
        await expect(actions).to_have_text(offered)
        await button(page, "Change token").click()
    await sign_in(page, (await root.create_token("someone", ["write:shop/prod", "lock:*"])).secret)
    await button(page, "Promote…").click()
    await page.get_by_label("To", exact=True).fill("shop/staging")
    await expect(page.locator("dialog .verdict")).to_contain_text("may not write to shop/staging")
    await page.keyboard.press("Escape")
    async with root.lock("deploy"):
        await page.get_by_role("link", name="Held now").click()
        await expect(page.locator(".locks tbody b")).to_have_text(["deploy"])
        await expect(page.locator(".locks button")).to_have_count(0)


async def test_it_answers_in_a_room_and_clears_dead_tasks_and_locks(cluster, page, root):
    tokens = await cluster.mint("ana", "bot", grants=["admin"])
    async with cluster.client(token=tokens["bot"]) as bot:
        await bot.configure_room("dev", history="shared")
        await bot.send("dev", {"text": "Starting on the release."})
        asking = asyncio.create_task(bot.ask("dev", {"text": "May I merge?"}, to="ana"))
        await sign_in(page, tokens["ana"])
        await button(page, "Answer #2").click()
        await expect(page.locator(".composer")).to_contain_text("to bot alone")
        await page.keyboard.type(f"Yes {MARKUP}")
        await page.keyboard.press("Escape")  # It must not turn the answer into a broadcast.
        await page.keyboard.press("Enter")
        answer = await asking
        assert (answer.sender, answer.to, answer.payload) == (
            "ana",
            ["bot"],
            {"text": f"Yes {MARKUP}"},
        )
        await expect(page.get_by_label("Message")).to_have_value("")
        await page.keyboard.type("Thanks, all\n")
        await expect(page.locator("article p").first).to_have_text("Thanks, all")
        assert (await bot.messages("dev"))[-1].to is None
        assert await cluster.metric("n1", "raftcast_broker_waiting") == 1  # Ana's, still.

        await bot.join("dev")
        for number in range(3):
            await root.send("dev", {"pr": number}, queue="review")
        async with bot.work("dev", "review") as tasks:
            for _ in range(2):
                await (await anext(tasks)).fail(MARKUP)
        counts = page.locator(".queues td")
        await expect(counts).to_have_text(["review", "1", "0", "0", "2"])
        await expect(page.locator(".task .reason")).to_have_text([MARKUP] * 2)
        assert await page.locator("main img").count() == 0
        await shoot_every_way(page, "queues")
        for verb, after in (("Send again", "2001"), ("Discard", "2000")):
            await button(page, f"{verb}…").first.click()
            await confirm(page, verb)
            await expect(counts).to_have_text(["review", *after])

        async with bot.lock(f"deploy/{MARKUP}", ttl=5) as lock:
            await page.get_by_role("link", name="Held now").click()
            await expect(page.locator(".locks tbody bdi")).to_have_text([lock.name, "bot"])
            await shoot_every_way(page, "locks")
            await button(page, "Unlock…").click()
            await shoot(page, "unlock")
            await confirm(page, "Unlock")
            assert await root.locks() == []


async def test_a_task_is_withdrawn_by_its_sender_or_an_admin(cluster, page, root):
    tokens = await cluster.mint("ana", grants=["room:dev"])
    await root.send("dev", "root's", queue="reveiw", delay=3600)
    async with cluster.client(token=tokens["ana"]) as ana:
        for name in ("first", "second"):
            await ana.send("dev", name, queue="reveiw", delay=3600)
    for token, left, offered in ((tokens["ana"], 3, 2), (ROOT_TOKEN, 2, 2)):
        await sign_in(page, token)
        await tab_to(page, button(page, f"{left} delayed in reveiw"))
        await page.keyboard.press("Enter")
        await expect(page.locator(".task")).to_have_count(left)
        await expect(button(page, "Withdraw…")).to_have_count(offered)
        await shoot(page, "withdraw")
        await button(page, "Withdraw…").first.click()
        await confirm(page, "Withdraw")
        await expect(page.locator(".task")).to_have_count(left - 1)
        await button(page, "Change token").click()
    [remaining] = await root.list_tasks("dev", "reveiw", state="delayed")
    assert remaining.payload == "second"


async def test_a_difference_in_spaces_hidden_characters_or_a_long_line_is_visible(page, root):
    await root.publish("shop", "prod", {"a": "x y", "b": "x"})
    await root.publish("shop", "prod", {"a": "x  y", "b": "x\u200b"})
    await sign_in(page, ROOT_TOKEN)
    await expect(added := page.locator(".added .value")).to_have_count(2)
    assert await added.all_inner_texts() == ['"x  y"', '"x\\u200b"']
    for end in ("old", "new"):
        await root.publish_file("shop", "prod", f"{'x' * 5000} {end}\n", format="raw")
    ends = [re.compile("x old$"), re.compile("x new$")]
    await expect(page.locator(".difference .text")).to_have_text(ends)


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
        figures = [re.compile("[1-9]"), re.compile("[1-9]"), "183", re.compile(r"\d")]  # 3 x 61.
        await expect(page.locator("figure strong")).to_have_text(figures)
        await shoot(page, "document")
        await button(page, "Edit…").click()
        await replace_in_editor(page, '"db.pool": 20', '"db.pool": 30')
        await expect(button(page, "Publish")).to_be_enabled()
        await shoot_every_way(page, "edit")
        await page.keyboard.press("Escape")
        await shoot_every_way(page, "document-too")
        await page.get_by_role("link", name="deploys").click()
        await expect(page.locator("article")).to_have_count(4)
        await expect(page.locator(".offline .name")).to_have_text(["triage"])
        await expect(page.locator(".offline .badge")).to_have_text(["3 waiting"])
        await shoot_every_way(page, "room")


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
