// The nodes, and the cluster's rates over the last minute.

import { count, draw, element, table } from "./dom.js";

const SAMPLES = 60;
const CHARTS = {
  writes: "Writes a second",
  deliveries: "Deliveries a second",
  subscriptions: "Subscriptions",
  lag: "Most lag",
};

const isServing = (node) =>
  node.ready && ["leader", "follower", "relay", "learner"].includes(node.role);
const sum = (numbers) => numbers.reduce((total, number) => total + number, 0);

export function health({ nodes }) {
  const serving = nodes.filter(isServing).length;
  if (!nodes.some((node) => node.role === "leader")) return ["bad", "No leader"];
  if (serving < nodes.length) return ["warning", `Degraded: ${serving} of ${nodes.length} nodes`];
  return ["good", `Healthy: ${serving} of ${nodes.length} nodes`];
}

export class ClusterView {
  #samples = [];
  #last = null;

  constructor(nodes, charts) {
    this.nodes = nodes;
    this.charts = charts;
  }

  show(status) {
    draw(this.nodes, status.nodes, () =>
      table(["Node", "Role", "Term", "Applied", "Lag", "Subscriptions"], status.nodes.map(nodeRow)),
    );
    this.#sample(status);
    draw(this.charts, this.#samples, () =>
      Object.entries(CHARTS).map(([name, title]) =>
        chart(
          title,
          this.#samples.map((each) => each[name]),
        ),
      ),
    );
  }

  #sample({ nodes, node: answering }) {
    const [last, now] = [this.#last, performance.now()];
    const reachable = nodes.filter((node) => node.role !== "unreachable");
    this.#last = { at: now, nodes: new Map(reachable.map((node) => [node.id, node])) };
    if (!last || !reachable.length) return;
    // A node's counters start again with its process.
    const rate = (node, name) =>
      (1000 * Math.max(0, node[name] - (last.nodes.get(node.id) ?? node)[name])) / (now - last.at);
    this.#samples.push({
      writes: rate(nodes.find((node) => node.id === answering) ?? reachable[0], "writes"), // Every node applies all.
      deliveries: sum(reachable.map((node) => rate(node, "deliveries"))),
      subscriptions: sum(reachable.map((node) => node.subscriptions)),
      lag: Math.max(...reachable.map((node) => node.lag)),
    });
    this.#samples = this.#samples.slice(-SAMPLES);
  }
}

function nodeRow(node) {
  const isGone = node.role === "unreachable";
  const state = isGone ? "bad" : isServing(node) ? "good" : "warning";
  // A node that has no vote is named as such even while its role is something else.
  const kind =
    ["relay", "learner"].includes(node.member) && node.member !== node.role && node.member;
  const role = [kind, node.role, !isGone && !node.ready && "not ready"].filter(Boolean).join(", ");
  const figures = [node.term, node.appliedIndex, node.lag, node.subscriptions];
  return [
    element("b", element(`span.dot.${state}`), node.id),
    [
      element(
        `span.badge.${state !== "good" ? state : node.role === "leader" ? "accent" : ""}`,
        role,
      ),
      node.source && element("small", ` from ${node.source}`),
    ],
    ...figures.map((figure) => (isGone ? "–" : count(figure))),
  ];
}

function chart(title, values) {
  const peak = Math.max(0, ...values);
  const svg = shape("svg", {
    viewBox: "0 0 100 40",
    preserveAspectRatio: "none",
    "aria-hidden": true,
  });
  if (values.length > 1) {
    const step = 100 / (values.length - 1);
    const points = values.map(
      (value, place) => `${place * step},${39 - (34 * value) / (peak || 1)}`,
    );
    svg.append(
      shape("polygon", { points: ["0,40", ...points, "100,40"].join(" ") }),
      shape("polyline", { points: points.join(" ") }),
    );
  }
  return element(
    "figure.card",
    element("figcaption", title),
    element(
      "p",
      element("strong", values.length ? count(values.at(-1)) : "–"),
      element("small", `peak ${count(peak)}`),
    ),
    svg,
  );
}

function shape(tag, attributes) {
  const made = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) made.setAttribute(name, value);
  return made;
}
