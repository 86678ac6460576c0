// Pieces that several views use.

import { faint, h, number, tag } from "./dom.js";

export const card = (title, aside, ...body) =>
  h("section.card", { ariaLabel: title }, h("div.row.apart", h("h2", title), aside && faint(aside)), body);

export const items = (entries, render, empty, style = "") =>
  entries.length
    ? h(`ul.items.${style}`, entries.map((entry) => h("li", render(entry))))
    : empty && h("p.faint", empty);

export const keyOf = ({ platform, chat }) => `${platform}/${chat}`;

let chatNames = new Map();
export const learnNames = (chats) => (chatNames = new Map(chats.map((chat) => [keyOf(chat), chat.name])));
export const chatLink = (key) => h("a.said", { href: `#/chat/${encodeURIComponent(key)}`, title: key }, chatNames.get(key) ?? key);

export function gauge(label, used, limit) {
  const figure = limit == null ? number(used) : `${number(used)} / ${number(limit)}`;
  const fill = h(used >= limit ? "div.fill.full" : "div.fill");
  fill.style.width = `${limit ? Math.min(100, (100 * used) / limit) : 100}%`;
  return h("div.gauge", h("div.row", faint(label), h("span.small.end", figure)), limit != null && h("div.track", (used || !limit) && fill));
}

export const activity = ({ running, queued }) => [
  running && tag(`${running} running`, "good"),
  queued && tag(`${queued} queued`, "warn"),
  !running && !queued && tag("idle"),
];
