// To-dos, reminders and background work.

import { faint, h, plural, said, tag } from "./dom.js";
import { card, chatLink, items, keyOf } from "./parts.js";

export const task = ({ id, kind, title, due, repeat, paused, requester, assignee }) => [
  h("div.row", h("strong", assignee ?? requester), tag(kind), paused && tag("paused", "warn"), h("code.faint.end", id)),
  said(title),
  due && faint(`due ${due}`, repeat ? `; repeats ${repeat}` : ""),
];

export function allTasks(tasks) {
  const open = tasks.filter(({ status }) => status === "open");
  return card("Tasks", plural(open.length, "open task"), items(open, (each) => [chatLink(keyOf(each)), task(each)], "No task is open.", "roomy"));
}
