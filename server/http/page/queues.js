// A room's work queues, and their dead tasks or those of a chosen queue and state.

import { confirmThen } from "./dialog.js";
import { button, count, draw, element, keyed, plural, shortened, table } from "./dom.js";

const STATES = ["waiting", "delayed", "claimed", "dead"];
const QUEUES_WITH_TASKS = 5;
const TASKS = 10;
const PAYLOAD_CHARS = 300;

const capitalised = (word) => word[0].toUpperCase() + word.slice(1);

export class Queues {
  root = element("div.queues");
  #chosen = null;

  constructor(session, room, refreshNow) {
    Object.assign(this, { session, room, refreshNow });
  }

  async refresh() {
    const [{ client }, room, chosen] = [this.session, this.room, this.#chosen];
    const { queues, more } = await client.call("ListQueues", { room });
    const state = chosen?.state ?? "dead";
    const listed = queues.filter((each) => each[state] && (!chosen || each.name === chosen.name));
    const lists = listed
      .slice(0, QUEUES_WITH_TASKS)
      .map(({ name }) => client.call("ListTasks", { room, queue: name, state, limit: TASKS }));
    const tasks = (await Promise.all(lists)).flatMap((page) => page.tasks);
    const total = listed.reduce((sum, queue) => sum + queue[state], 0);
    const row = (queue) => [
      element("b", element("bdi", queue.name)),
      ...STATES.map((each) => this.#drawCount(queue, each)),
    ];
    draw(this.root, [queues, tasks, chosen], () => [
      queues.length && table(["Queue", ...STATES.map(capitalised)], queues.map(row)),
      more && element("p.hint", "The first queues by name."),
      (total || chosen) &&
        element(
          "div.line",
          element("h3", `${capitalised(state)} tasks: ${count(total)}`),
          chosen && button("button.small", () => this.#choose(null), "Show the dead ones"),
        ),
      ...tasks.map((each) => this.#drawTask(each, state)),
      total > tasks.length && element("p.hint", `And ${count(total - tasks.length)} more.`),
    ]);
  }

  #choose(chosen) {
    this.#chosen = chosen;
    this.refreshNow();
  }

  #drawCount(queue, state) {
    const { name, [state]: tasks } = queue;
    if (!tasks) return 0;
    const made = button("button.small", () => this.#choose({ name, state }), count(tasks));
    made.ariaLabel = `${count(tasks)} ${state} in ${name}`;
    return keyed(`${state} ${name}`, made);
  }

  #drawTask({ task: { seq, queue, from, payload }, attempts, worker, reason }, state) {
    const { client, identity } = this.session;
    const mayWithdraw =
      ["waiting", "delayed"].includes(state) &&
      (from.agentId === identity || this.session.may("admin"));
    const action = (verb, words, method) => {
      const asked = { title: `Task ${seq} of ${queue}`, verb, words, onDone: this.refreshNow };
      const act = (options) => client[method](this.room, queue, seq, options);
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
      reason && element("p.reason", element("bdi", shortened(reason, PAYLOAD_CHARS))),
      worker &&
        element("p.hint", `${plural(attempts, "attempt")}, the last by `, element("bdi", worker)),
      element(
        "div.actions",
        state === "dead" && [
          action("Send again", "It becomes a new task, with all its attempts.", "resendTask"),
          action("Discard", "It is removed for good.", "discardTask"),
        ],
        mayWithdraw &&
          action("Withdraw", "It is removed, and its sender hears that it is dead.", "discardTask"),
      ),
    );
  }
}
