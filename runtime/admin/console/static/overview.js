// The supervision tree, and every known chat.

import { faint, h, plural, tag, time } from "./dom.js";
import { activity, card, chatLink, gauge, items, menu, nameOf } from "./parts.js";

const TONES = { up: "good", connecting: "warn", down: "bad", stopped: "bad" };
const FILTERS = {
  enabled: ["Enabled", (chat) => chat.enabled],
  trouble: ["In trouble", (chat) => chat.failed || chat.undelivered || chat.quarantined],
  busy: ["Busy", (chat) => chat.running || chat.queued],
  other: ["Not enabled", (chat) => !chat.enabled],
  all: ["All", () => true],
};
const ORDERS = {
  name: ["By name", (a, b) => nameOf(a.key).localeCompare(nameOf(b.key))],
  latest: ["Latest first", (a, b) => b.heard_at - a.heard_at],
  tokens: ["Most tokens first", (a, b) => (b.used_today.tokens ?? 0) - (a.used_today.tokens ?? 0)],
};
const MOST_SHOWN = 200;
const chosen = { words: "", filter: "enabled", order: "name" };
const labels = (table) => Object.fromEntries(Object.entries(table).map(([key, [label]]) => [key, label]));

export function overview(report, redraw) {
  const matches = (chat) => `${chat.name ?? ""} ${chat.key}`.toLowerCase().includes(chosen.words.trim().toLowerCase());
  const found = report.chats.filter(FILTERS[chosen.filter][1]).filter(matches).sort(ORDERS[chosen.order][1]);
  const search = { type: "search", ariaLabel: "Search chats", placeholder: "Search", value: chosen.words };
  const controls = h(
    "div.row",
    h("input.grow", { ...search, oninput: (event) => redraw((chosen.words = event.target.value)) }),
    menu("Show", chosen, "filter", labels(FILTERS), redraw),
    menu("Sort", chosen, "order", labels(ORDERS), redraw),
  );
  const shown = found.slice(0, MOST_SHOWN);
  return h(
    "div.columns.tree-first",
    card(
      "Conversations",
      `${shown.length} of ${plural(report.chats.length, "chat")}`,
      controls,
      items(shown, (chat) => summary(chat, report), report.chats.length ? "No chat matches." : "No chat has spoken yet.", "roomy"),
    ),
    card("Supervision tree", null, report.troubles.map(({ what, fix }) => h("p.note.over", `${what} ${fix}`)), tree(report), faint(report.home)),
  );
}

function summary(chat, report) {
  const waiting = report.approvals.filter((approval) => approval.chat === chat.key).length;
  const { turns = 0, tool_calls = 0, tokens = 0 } = chat.used_today;
  return [
    h(
      "div.row",
      h("strong", chatLink(chat.key)),
      chat.name && faint(chat.key),
      activity(chat, report),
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
  const chats = new Map(report.chats.map((chat) => [chat.key, chat]));
  const leaf = (key) => node(chats.has(key) ? [chatLink(key), activity(chats.get(key), report)] : key);
  const branch = (name, keys, none) => node([name, faint(keys.length ? `${keys.length} awake` : none)], [], keys.map(leaf));
  return h(
    "ul.tree",
    node([h("strong", "store"), state], report.store_trouble && h("p.note.small", report.store_trouble), [
      node("connections", [], report.connections.map(connection)),
      branch("senders", report.awake.couriers, report.unsent ? `${report.unsent} unsent` : "nothing to send"),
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
      reason && h("p.note.over.small", reason),
      Object.values(warnings).map((note) => h("p.note.small", note)),
    ],
  );
}
