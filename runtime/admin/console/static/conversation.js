// One conversation: what it is doing, what it was shown, what it remembers and what it may do.

import { call } from "./api.js";
import { faint, h, number, plural, said, tag, time } from "./dom.js";
import { activity, card, gauge, items, nameOf } from "./parts.js";
import { task } from "./tasks.js";

const METRICS = { turns: "Turns", tool_calls: "Tool calls", tokens: "Tokens", files: "Files", file_bytes: "File bytes" };
const GONE = "Expired or deleted since.";

export function conversation(report, details) {
  const summary = report.chats.find(({ key }) => key === details.key);
  if (!summary) return h("p.faint", "Loading…");
  const memories = plural(details.memory_count, "memory", "memories");
  return [
    h("div.row", h("h1.said", nameOf(summary.key)), summary.name && faint(summary.key), activity(summary, report), details.mode === "observe" && tag("observing", "warn")),
    h("div.stack", { hidden: !details.notes.length }, details.notes.map((note) => h("p.note.over", note))),
    h(
      "div.columns",
      h(
        "div.stack",
        card("Queue", null, items(details.queue, (each) => question(each, report), "No question is waiting.")),
        card("Tasks", null, items(details.tasks, task, "No task is open.")),
        evidence(details.evidence, details.key),
        card("Memory", memories, items(details.memories, memory, "Nothing is remembered yet.")),
      ),
      h(
        "div.stack",
        card("Context window", summary.context?.model, contextWindow(summary.context)),
        card("History", null, history(details)),
        card("Usage today", "resets at 00:00 UTC", usage(summary)),
        card("Mandate", null, mandate(details)),
        card("Why it answered, or not", null, items(details.verdicts, (each) => verdict(each, details.names), "Nobody has addressed the bot.")),
        card("Ledger", null, items(details.ledger, (each) => entry(each, details.names), "Nothing is recorded yet.")),
      ),
    ),
  ];
}

const question = ({ running, author, text }, report) => [
  h("div.row", h("strong", author), activity({ enabled: true, running: Number(running), queued: Number(!running) }, report)),
  said(text),
];

function history({ history: kept, buffered, keep_hours }) {
  if (!kept) return faint(`${plural(buffered, "message")}, each kept for ${plural(keep_hours, "hour")}.`);
  const [label, tone] = { reading: ["reading its past", "warn"], complete: ["past read", "good"], failed: ["cannot read its past", "bad"] }[kept.state];
  return [
    h("div.row", `${plural(kept.messages, "message")}${kept.oldest ? `, back to ${time(kept.oldest)}` : ""}`, tag(label, kept.reason && tone === "good" ? "" : tone)),
    faint([`Kept for ${plural(kept.days, "day")}`, kept.reason, kept.unreadable && `${number(kept.unreadable)} unreadable`, kept.unindexed && `${number(kept.unindexed)} to index`].filter(Boolean).join(" · ")),
  ];
}

// Data URLs by handle. They show at the next refresh.
const thumbnails = new Map();

function thumbnail(chat, { handle, name }) {
  if (!thumbnails.has(handle)) {
    thumbnails.set(handle, null);
    call("thumbnail", { chat, handle }).then((url) => thumbnails.set(handle, url), () => {});
  }
  return thumbnails.get(handle) && h("img.thumbnail", { src: thumbnails.get(handle), alt: name });
}

function evidence(given, chat) {
  const title = "Evidence for the last answer";
  if (!given) return card(title, null, h("p.faint", "Nothing has been answered yet."));
  const heading = (line, reason) => h("div.row.apart", line ? h("div.row", h("strong", line.author), faint(time(line.at))) : faint(GONE), tag(reason, "accent"));
  const picks = [
    ...given.files.map((file) => [heading(file.posted, file.reason), file.name && h("div.row", file.is_image && thumbnail(chat, file), h("code", file.name))]),
    ...given.messages.map(({ said: line, reason }) => [heading(line, reason), said(line?.text)]),
    ...given.memories.map((kept) => [heading(kept, "remembered"), said(kept?.text), kept?.answer && h("p.said.quote", kept.answer)]),
  ];
  const counts = [plural(given.files.length, "file"), plural(given.messages.length, "message"), plural(given.memories.length, "memory", "memories")];
  if (given.left_out) counts.push(`${plural(given.left_out, "file")} not shown`);
  return card(title, counts.join(" · "), items(picks, (pick) => pick, "Nothing was added to the question and its conversation so far."));
}

const memory = ({ id, kind, at, author, text, answer }) => [
  h("div.row", author && h("strong", author), faint(time(at)), tag(kind), h("code.faint.end", id)),
  said(text),
  answer && h("p.said.quote", answer),
];

function contextWindow(context) {
  if (!context) return h("p.faint", "No model call yet.");
  const compacts = context.compacts_at ? `; compacts at ${Math.round(100 * context.compacts_at)}%` : "";
  return [
    gauge(context.window ? "Tokens" : "Tokens, of a window that Hermes does not know", context.used, context.window),
    faint(plural(context.compactions, "compaction"), compacts),
  ];
}

const usage = ({ used_today, limits }) =>
  Object.entries(METRICS)
    .filter(([metric]) => metric === "turns" || used_today[metric] || metric in limits)
    .map(([metric, label]) => gauge(label, used_today[metric] ?? 0, limits[metric]));

function mandate({ mandate, admins, people, grants, names }) {
  const persons = (ids) => ids.map((id) => h("span.tag", { title: id }, names[id]));
  const tags = (tools, tone) => tools.map((tool) => tag(tool, tone));
  const uses = (left) => (left == null ? "" : `, ${number(left)} left`);
  const facts = {
    Allowed: tags(mandate.tools.filter((tool) => !mandate.ask_first.includes(tool)), "good"),
    "Asks first": tags(mandate.ask_first, "warn"),
    "May be lent": tags(mandate.grantable),
    Lent: grants.map((loan) => `${loan.tool} to ${names[loan.person]} until ${time(loan.expires_at)}${uses(loan.uses_left)}. `),
    Approvers: persons(mandate.approvers.length ? mandate.approvers : admins),
    "Own terms": persons(people),
    Expires: mandate.expires ? [time(Date.parse(mandate.expires) / 1000)] : [],
  };
  const stated = Object.entries(facts).filter(([name, values]) => values.length || name === "Allowed");
  return h("dl.facts", stated.map(([name, values]) => [h("dt", name), h("dd.row", values.length ? values : "no tools")]));
}

const toneOf = (outcome) => (outcome === "answered" ? "good" : /^(no turn|waiting|turn (queued|started|asking|done))/.test(outcome) ? "" : "bad");

const verdict = ({ at, author, text, because, setting, outcome, unread = [] }, names) => [
  h("div.row", h("strong", { title: author }, names[author]), faint(time(at)), h(`span.tag.end.${toneOf(outcome)}`, outcome)),
  said(text),
  faint(because, setting && ` (setting: ${setting})`),
  unread.map((part) => h("p.warning.small", `Not read: ${part}`)),
];

const entry = ({ at, event, action, outcome, requester, approver }, names) => [
  h("div.row", faint(time(at)), event, action && h("code", action), outcome && h("span.tag.end", outcome)),
  (requester || approver) && faint([requester && `asked by ${names[requester]}`, approver && `decided by ${names[approver]}`].filter(Boolean).join(", ")),
];
