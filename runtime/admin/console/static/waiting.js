// What waits for a person: approvals, held sends and quarantined events.

import { call } from "./api.js";
import { action, faint, h, said, tag, time } from "./dom.js";
import { card, chatLink, items, keyOf } from "./parts.js";

export const waitingCount = (report) => report.approvals.length + report.held.length + report.quarantined.length;

export function waiting(report, refresh) {
  const button = (label, operation, body, done, style) =>
    action(label, () => call(operation, body).then(() => done).finally(refresh), style);
  const list = (entries, render, empty) => items(entries, (each) => render(each, button), empty, "roomy");
  return [
    card("Approvals", "recorded as the operator", list(report.approvals, approval, "No call waits for approval.")),
    card("Held sends", "they may have arrived: look in the chat", list(report.held, post, "No send is in doubt.")),
    report.quarantined.length && card("Quarantined events", null, list(report.quarantined, event)),
  ];
}

function approval(request, button) {
  const verdict = (approved) => ({ chat: request.chat, approval: request.id, approved });
  return [
    h(
      "div.row",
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
      !request.by_service && button("Approve", "decide", verdict(true), "Approved. It runs once.", "primary"),
      button("Deny", "decide", verdict(false), "Denied.", "danger"),
      request.by_service && faint("Only the service's own approvers can allow this."),
    ),
  ];
}

function post(held, button) {
  const settle = (label, how, done, style) => button(label, "settle_post", { post: held.id, how }, done, style);
  return [
    h("div.row", chatLink(keyOf(held)), faint(time(held.at)), h("span.warning.small", held.reason)),
    held.file && h("code", held.file),
    held.text && h("div.quote", said(held.text)),
    h(
      "div.row",
      settle("It arrived", "sent", "Marked as sent."),
      settle("Send again", "retry", "It will be sent again."),
      settle("Drop", "drop", "Dropped.", "danger"),
    ),
  ];
}

const event = (item, button) => [
  h("div.row", chatLink(keyOf(item)), faint(time(item.at)), `${item.kind} from`, h("code", item.author)),
  h(
    "div.row",
    button("Retry", "settle_event", { seq: item.seq, retry: true }, "Queued again."),
    button("Drop", "settle_event", { seq: item.seq, retry: false }, "Dropped.", "danger"),
  ),
];
