// What waits for a person. A click must reach the row that was read, so no row ever moves: new ones go
// last, and a settled one keeps its place until the operator clears it away.

import { call } from "./api.js";
import { faint, h, said, tag, time } from "./dom.js";
import { card, chatLink, keyOf, nameOf } from "./parts.js";

// A row that has just come, or moved, takes no click for this long.
const ARMING = 700;
const rows = new Map();

const entries = (report) => [
  ...report.approvals.map((item) => [`approval ${item.id}`, approval, item]),
  ...[...report.held, ...report.refused].map((item) => [`${item.state} ${item.id}`, post, item]),
  ...report.quarantined.map((item) => [`event ${item.seq}`, event, item]),
];

export const waitingCount = (report) => entries(report).length;
export const forgetSettled = () => rows.clear();

export function waiting(report, redraw, refresh) {
  const open = new Set();
  for (const [key, draw, item] of entries(report)) {
    open.add(key);
    if (rows.has(key)) continue;
    const row = { draw, item, busy: true, outcome: "" };
    rows.set(key, row);
    setTimeout(() => redraw((row.busy = false)), ARMING);
  }
  const list = [...rows].map(([key, row]) => {
    const press = async (operation, body, done, question) => {
      if (row.busy || (question && !confirm(question))) return;
      redraw((row.busy = true));
      row.outcome = await call(operation, body).then(() => done, (error) => `Not done: ${error.message}`);
      await refresh();
      redraw((row.busy = false));
    };
    const button = (label, style, ...work) =>
      h(`button.${style}`, { type: "button", disabled: row.busy || !open.has(key), onclick: () => press(...work) }, label);
    const isBack = open.has(key) && !row.busy && row.outcome && !row.outcome.startsWith("Not done");
    const outcome = isBack ? "That did not help: it waits again." : row.outcome || (open.has(key) ? "" : "Settled elsewhere, or expired.");
    return h(open.has(key) ? "li" : "li.settled", { key }, row.draw(row.item, button), h("p.outcome.small", { role: "status", title: outcome }, outcome));
  });
  const tidy = h("button", { disabled: rows.size === open.size, onclick: () => redraw(forgetSettled()) }, "Clear settled");
  return card("Waiting", tidy, h("ul.items.roomy", list), !rows.size && h("p.faint", "No approval, post or event waits for you."));
}

function approval(request, button) {
  const what = `${request.tool} for ${request.requester} in ${nameOf(request.chat)} (${request.id})`;
  const decide = (label, style, approved, done) => button(label, style, "decide", { chat: request.chat, approval: request.id, approved }, done);
  return [
    h(
      "div.row",
      tag("approval", "accent"),
      h("strong", request.requester),
      faint(request.requester_id),
      "asks to run",
      tag(request.tool, "warn"),
      "in",
      chatLink(request.chat),
      h("span.faint.small.end", `expires ${time(request.expires_at)}`),
    ),
    h("p.said.quote", request.question),
    h("pre", request.arguments || "No arguments."),
    h(
      "div.row",
      !request.by_service && decide("Approve", "primary", true, `Approved ${what}. It runs once.`),
      decide("Deny", "danger", false, `Denied ${what}.`),
      request.by_service && faint("Only the service's own approvers can allow this."),
    ),
  ];
}

function post(item, button) {
  const [isHeld, what] = [item.state === "held", `the post to ${nameOf(keyOf(item))} of ${time(item.at)}`];
  const settle = (label, style, how, done, question) => button(label, style, "settle_post", { post: item.id, how }, done, question);
  return [
    h("div.row", isHeld ? tag("held send", "warn") : tag("undelivered", "bad"), chatLink(keyOf(item)), faint(time(item.at)), h("span.warning.small", item.reason)),
    item.file && h("code", item.file),
    item.text && h("div.quote", said(item.text)),
    h(
      "div.row",
      isHeld && [settle("It arrived", "", "sent", `Marked ${what} as sent.`), settle("Send again", "", "retry", `Sending ${what} again.`)],
      settle("Drop", "danger", "drop", `Dropped ${what}.`, `Drop ${what} for good?\n\n${item.text.slice(0, 200)}`),
      isHeld && faint("It may have arrived: look in the chat."),
    ),
  ];
}

function event(item, button) {
  const what = `the ${item.kind} from ${item.name} in ${nameOf(keyOf(item))}`;
  const settle = (label, style, retry, done, question) => button(label, style, "settle_event", { seq: item.seq, retry }, done, question);
  return [
    h("div.row", tag("quarantined", "bad"), chatLink(keyOf(item)), faint(time(item.at)), `${item.kind} from`, h("strong", item.name)),
    item.text && h("div.quote", said(item.text)),
    h("p.warning.small", `Handling it crashed ${item.crashes} times: ${item.cause || "see the gateway's log"}`),
    h("div.row", settle("Retry", "", true, `Queued ${what} again.`), settle("Drop", "danger", false, `Dropped ${what}.`, `Drop ${what} for good?`)),
  ];
}
