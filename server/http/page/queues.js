// A room's work queues, and their dead tasks.

import { confirmThen } from "./dialog.js";
import { button, count, draw, element, keyed, plural, shortened, table } from "./dom.js";

const STATES = ["waiting", "delayed", "claimed", "dead"];
const QUEUES_WITH_TASKS = 5;
const TASKS = 10;
const PAYLOAD_CHARS = 300;

export class Queues {
  root = element("div.queues");

  constructor({ client }, room, refreshNow) {
    Object.assign(this, { client, room, refreshNow });
  }

  async refresh() {
    const { client, room } = this;
    const { queues, more } = await client.call("ListQueues", { room });
    const failing = queues.filter(({ dead }) => dead).slice(0, QUEUES_WITH_TASKS);
    const lists = failing.map(({ name }) =>
      client.call("ListTasks", { room, queue: name, limit: TASKS }),
    );
    const dead = (await Promise.all(lists)).flatMap(({ tasks }) => tasks);
    const total = queues.reduce((sum, queue) => sum + queue.dead, 0);
    const headings = ["Queue", ...STATES.map((state) => state[0].toUpperCase() + state.slice(1))];
    const row = (queue) => [
      element("b", element("bdi", queue.name)),
      ...STATES.map((state) => count(queue[state])),
    ];
    draw(this.root, [queues, dead], () => [
      queues.length && table(headings, queues.map(row)),
      more && element("p.hint", "The first queues by name."),
      total && element("h3", `Dead tasks: ${count(total)}`),
      ...dead.map((each) => this.#drawTask(each)),
      total > dead.length && element("p.hint", `And ${count(total - dead.length)} more.`),
    ]);
  }

  #drawTask({ task: { seq, queue, from, payload }, attempts, worker, reason }) {
    const action = (verb, words, method) => {
      const asked = { title: `Task ${seq} of ${queue}`, verb, words, onDone: this.refreshNow };
      const act = (options) => this.client[method](this.room, queue, seq, options);
      return keyed(
        `${method} ${seq}`,
        button("button.small", () => confirmThen(asked, act), `${verb}…`),
      );
    };
    return element(
      "div.task",
      element(
        "div.line",
        element("b", element("bdi", queue)),
        element("small", `#${seq} from `, element("bdi", from.agentId)),
      ),
      element("pre", shortened(JSON.stringify(payload) ?? "", PAYLOAD_CHARS)),
      element("p.reason", element("bdi", shortened(reason, PAYLOAD_CHARS))),
      element("p.hint", `${plural(attempts, "attempt")}, the last by `, element("bdi", worker)),
      element(
        "div.actions",
        action("Send again", "It becomes a new task, with all its attempts.", "resendTask"),
        action("Discard", "It is removed for good.", "discardTask"),
      ),
    );
  }
}
