// Asks for a token if the node wants one, then keeps the page current.

import { Api, Refusal } from "./api.js";
import { ClusterView, health } from "./cluster.js";
import { DocumentView } from "./document.js";
import { draw, element } from "./dom.js";
import { Lists } from "./lists.js";
import { RoomView } from "./room.js";

const PERIOD_MS = 1000;
const VIEWS = new Map([["document", DocumentView], ["room", RoomView]]);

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
      if (!document.hidden) await work();
    }
    isRunning = false;
    timer = setTimeout(run, PERIOD_MS);
  }
  queueMicrotask(run);
  return run;
}

function showHealth([state, text]) {
  draw(byId("health"), text, () => element(`span.badge.${state}`, element(`span.dot.${state}`), text));
}

function askForToken(reason) {
  byId("overview").hidden = byId("change-token").hidden = true;
  for (const id of ["health", "connection"]) draw(byId(id), null, () => []);
  byId("sign-in").hidden = false;
  byId("refusal").textContent = reason;
  byId("token").focus();
}

const api = new Api(sessionStorage.getItem("token"));
const cluster = new ClusterView(byId("nodes"), byId("charts"));
const lists = new Lists(api, byId("lists"));
const isSigningIn = () => !byId("sign-in").hidden;
let view = null;

const refreshStatus = keepDoing(async () => {
  if (isSigningIn()) return;
  try {
    const status = await api.status();
    if (isSigningIn()) return;
    byId("overview").hidden = byId("change-token").hidden = false;
    byId("overview").classList.remove("stale");
    showHealth(health(status));
    draw(byId("connection"), [status.identity, status.node], () =>
      element("span", element("b", element("bdi", status.identity)), " on ", element("b", status.node)),
    );
    cluster.show(status);
  } catch (error) {
    if (error.code === "ERR_UNAUTHENTICATED") return askForToken(api.token ? error.message : "");
    byId("overview").classList.add("stale");
    showHealth(["bad", "No node answers; still trying"]);
  }
});

const refreshLists = keepDoing(async () => {
  if (isSigningIn()) return;
  // The health badge tells of an outage, during which the last list is better than none.
  await lists.refresh(byId("prefix").value).catch(() => null);
  if (!location.hash && lists.firstLink) location.replace(lists.firstLink);
});

const refreshView = keepDoing(async () => {
  const current = view;
  if (!current || isSigningIn()) return;
  try {
    await current.refresh();
    if (current === view && !view.root.isConnected) byId("detail").replaceChildren(view.root);
  } catch (error) {
    if (current === view && error instanceof Refusal && error.code !== "ERR_UNAVAILABLE") {
      byId("detail").replaceChildren(element("p.empty", error.message));
    }
  }
});

function openView() {
  const [[kind, name] = []] = new URLSearchParams(location.hash.slice(1).replace("/", "="));
  view = VIEWS.has(kind) ? new (VIEWS.get(kind))(api, name, refreshView) : null;
  const advice = ["Nothing is chosen. Make a first document with ", element("code", "raftcast publish shop/prod db.pool:=20")];
  byId("detail").replaceChildren(element("p.empty", view ? "Loading…" : advice));
  lists.show();
  refreshView();
}

byId("sign-in").addEventListener("submit", (event) => {
  event.preventDefault();
  api.token = byId("token").value.trim();
  sessionStorage.setItem("token", api.token);
  byId("token").value = "";
  byId("sign-in").hidden = true;
  lists.clear();
  openView();
  refreshStatus();
  refreshLists();
});
byId("change-token").addEventListener("click", () => {
  sessionStorage.removeItem("token");
  askForToken("");
});
byId("prefix").addEventListener("input", refreshLists);
addEventListener("hashchange", openView);
openView();
