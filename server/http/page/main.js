// Asks for a token if the node wants one, then keeps the page current.

import { create } from "./changes.js";
import { RaftcastError, Unauthenticated, Unavailable } from "./client/index.js";
import { ClusterView, health } from "./cluster.js";
import { DocumentView } from "./document.js";
import { draw, element } from "./dom.js";
import { Lists } from "./lists.js";
import { LocksView } from "./locks.js";
import { RoomView } from "./room.js";
import { Session } from "./session.js";

const PERIOD_MS = 1000;
const VIEWS = new Map([
  ["document", DocumentView],
  ["room", RoomView],
  ["locks", LocksView],
]);

const byId = (id) => document.getElementById(id);

/** Runs `work` once a period, and when asked, but never twice at once. A hidden tab rests. */
function keepDoing(work) {
  let [isRunning, isWanted, timer] = [false, false, 0];
  async function run() {
    isWanted = true;
    if (isRunning) return;
    clearTimeout(timer);
    isRunning = true;
    while (isWanted) {
      isWanted = false;
      if (session && !document.hidden) await work(session);
    }
    isRunning = false;
    timer = setTimeout(run, PERIOD_MS);
  }
  return run;
}

function showHealth([state, text]) {
  draw(byId("health"), text, () =>
    element(`span.badge.${state}`, element(`span.dot.${state}`), text),
  );
}

function askForToken(reason) {
  session.client.close();
  session = view = null;
  for (const dialog of document.querySelectorAll("dialog")) dialog.close();
  byId("overview").hidden = byId("change-token").hidden = true;
  for (const id of ["health", "connection"]) draw(byId(id), null, () => []);
  byId("sign-in").hidden = false;
  byId("refusal").textContent = reason;
  byId("token").focus();
}

const cluster = new ClusterView(byId("nodes"), byId("charts"));
const lists = new Lists(byId("lists"), () => create(session));
let [session, view] = [null, null];

const refreshStatus = keepDoing(async (current) => {
  try {
    const isFirst = !current.identity;
    const status = await current.status();
    if (current !== session) return;
    byId("overview").hidden = byId("change-token").hidden = false;
    byId("overview").classList.toggle("stale", !status.nodes.some((node) => node.ready));
    showHealth(health(status));
    draw(byId("connection"), [status.identity, status.node], () =>
      element(
        "span",
        element("b", element("bdi", status.identity)),
        " on ",
        element("b", status.node),
      ),
    );
    cluster.show(status);
    if (isFirst) for (const refresh of [refreshLists, refreshView]) refresh();
  } catch (error) {
    if (current !== session) return;
    if (error instanceof Unauthenticated) return askForToken(current.token ? error.message : "");
    byId("overview").classList.add("stale");
    showHealth(["bad", "No node answers; still trying"]);
  }
});

// These two wait for the first status, which gives the token's grants.
const refreshLists = keepDoing(async (current) => {
  if (!current.identity) return;
  // The health badge tells of an outage, during which the last list is better than none.
  await lists.refresh(current, byId("prefix").value).catch(() => null);
  if (!location.hash && lists.firstLink) location.replace(lists.firstLink);
});

const refreshView = keepDoing(async ({ identity }) => {
  const current = view;
  if (!current || !identity) return;
  try {
    await current.refresh(byId("prefix").value);
    if (current === view && !view.root.isConnected) byId("detail").replaceChildren(view.root);
  } catch (error) {
    if (!(error instanceof RaftcastError)) reportError(error);
    else if (current === view && !(error instanceof Unavailable)) {
      byId("detail").replaceChildren(element("p.empty", error.message));
    }
  }
});

function openView() {
  if (!session) return;
  const [[kind, name] = []] = new URLSearchParams(location.hash.slice(1).replace("/", "="));
  view = VIEWS.has(kind) ? new (VIEWS.get(kind))(session, name, refreshView) : null;
  const advice = [
    "Nothing is chosen. Make a first document with ",
    element("code", "raftcast publish shop/prod db.pool:=20"),
  ];
  byId("detail").replaceChildren(element("p.empty", view ? "Loading…" : advice));
  lists.show();
  refreshView();
}

function signIn() {
  session = new Session(sessionStorage.getItem("token") || undefined);
  lists.clear();
  openView();
  refreshStatus();
}

byId("sign-in").addEventListener("submit", (event) => {
  event.preventDefault();
  sessionStorage.setItem("token", byId("token").value.trim());
  byId("token").value = "";
  byId("sign-in").hidden = true;
  signIn();
});
byId("change-token").addEventListener("click", () => {
  sessionStorage.removeItem("token");
  askForToken("");
});
byId("skip").addEventListener("click", () => byId("detail").focus());
byId("prefix").addEventListener("input", refreshLists);
addEventListener("hashchange", openView);
signIn();
