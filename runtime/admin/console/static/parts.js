// Pieces that several views use.

import { faint, h, number, tag } from "./dom.js";

export const card = (title, aside, ...body) =>
  h("section.card", { ariaLabel: title, key: title }, h("div.row.apart", h("h2", title), aside && faint(aside)), body);

/** A menu whose choice is kept in `state[name]`. `options` are labels by value. */
export function menu(label, state, name, options, redraw) {
  const choices = Object.entries(options).map(([value, text]) => h("option", { value, selected: value === state[name] }, text));
  return h("select", { ariaLabel: label, onchange: (event) => redraw((state[name] = event.target.value)) }, choices);
}

export const items = (entries, render, empty, style = "") =>
  entries.length
    ? h(`ul.items.${style}`, entries.map((entry) => h("li", { key: entry.key ?? entry.id }, render(entry))))
    : empty && h("p.faint", empty);

export const keyOf = ({ platform, chat }) => `${platform}/${chat}`;

let chatNames = new Map();
export const learnNames = (chats) => (chatNames = new Map(chats.map((chat) => [chat.key, chat.name])));
export const nameOf = (key) => chatNames.get(key) ?? key;
export const chatLink = (key) => h("a.said", { href: `#/chat/${encodeURIComponent(key)}`, title: key }, nameOf(key));

export function gauge(label, used, limit) {
  const figure = limit == null ? number(used) : `${number(used)} / ${number(limit)}`;
  const fill = h(used >= limit ? "div.fill.full" : "div.fill");
  fill.style.width = `${limit ? Math.min(100, (100 * used) / limit) : 100}%`;
  return h("div.gauge", h("div.row", faint(label), h("span.small.end", figure)), limit != null && h("div.track", (used || !limit) && fill));
}

/** With no gateway, a turn that the store calls running is not. */
export const activity = ({ running, queued, enabled, failed, undelivered, quarantined }, report) => [
  !enabled && tag("not enabled", "warn"),
  running && (report.gateway === "running" ? tag(`${running} running`, "good") : tag(`${running} interrupted`, "bad")),
  queued && tag(`${queued} queued`, "warn"),
  failed && tag("last turn failed", "bad"),
  undelivered && h("a", { href: "#/waiting" }, tag(`${undelivered} undelivered`, "bad")),
  quarantined && h("a", { href: "#/waiting" }, tag(`${quarantined} quarantined`, "bad")),
  enabled && !(running || queued || failed || undelivered || quarantined) && tag("idle"),
];
