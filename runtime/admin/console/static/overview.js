// The supervision tree, and every enabled conversation.

import { faint, h, plural, tag, time } from "./dom.js";
import { activity, card, chatLink, gauge, items, keyOf } from "./parts.js";

const TONES = { up: "good", connecting: "warn", down: "bad", stopped: "bad" };

export function overview(report) {
  return h(
    "div.columns",
    card(
      "Conversations",
      plural(report.conversations.length, "chat"),
      items(report.conversations, (chat) => summary(chat, report), "No enabled chat has spoken yet.", "roomy"),
    ),
    card("Supervision tree", null, tree(report), faint(report.home)),
  );
}

function summary(chat, report) {
  const waiting = report.approvals.filter((approval) => approval.chat === keyOf(chat)).length;
  const { turns = 0, tool_calls = 0, tokens = 0 } = chat.used_today;
  return [
    h(
      "div.row",
      h("strong", chatLink(keyOf(chat))),
      chat.name && faint(keyOf(chat)),
      activity(chat),
      waiting && h("a", { href: "#/waiting" }, tag(plural(waiting, "approval"), "accent")),
    ),
    faint(`Today: ${plural(turns, "turn")}, ${plural(tool_calls, "tool call")}, ${plural(tokens, "token")}`),
    chat.context && gauge("Context window", chat.context.used, chat.context.window),
  ];
}

const node = (label, notes = [], children = []) =>
  h("li", h("div.row", label), notes, children.length && h("ul", children));

function tree(report) {
  const running = report.gateway === "running";
  const state = report.store_trouble ? tag("cannot write", "bad") : tag(running ? "open" : "closed", running ? "good" : "");
  const chats = new Map(report.conversations.map((chat) => [keyOf(chat), chat]));
  const leaf = (key) => node(chats.has(key) ? [chatLink(key), activity(chats.get(key))] : key);
  const branch = (name, keys, none) => node([name, faint(keys.length ? `${keys.length} awake` : none)], [], keys.map(leaf));
  return h(
    "ul.tree",
    node([h("strong", "store"), state], report.store_trouble && h("p.note.small", report.store_trouble), [
      node("connections", [], report.connections.map(connection)),
      branch("couriers", report.awake.couriers, report.unsent ? `${report.unsent} unsent` : "nothing to send"),
      branch("actors", report.awake.actors, "all asleep"),
    ]),
  );
}

function connection({ platform, state, reason, since, restarts, last_event, warnings }) {
  const facts = [
    since && `since ${time(since)}`,
    last_event && `last event ${time(last_event)}`,
    restarts && plural(restarts, "restart"),
  ];
  return node(
    [h("strong", platform), tag(state, TONES[state])],
    [
      h("p.faint.small", facts.filter(Boolean).join(" · ")),
      [reason, ...Object.values(warnings)].map((note) => note && h("p.note.small", note)),
    ],
  );
}
