// One conversation: what it is doing, what it was shown, what it remembers and what it may do.

import { faint, h, number, plural, said, tag, time } from "./dom.js";
import { activity, card, gauge, items, keyOf } from "./parts.js";

const METRICS = { turns: "Turns", tool_calls: "Tool calls", tokens: "Tokens", files: "Files", file_bytes: "File bytes" };
const GONE = "Expired or deleted since.";

export function conversation(summary, details) {
  const memories = `${plural(details.memory_count, "memory", "memories")} · ${plural(details.buffered, "recent message")}`;
  return [
    h("div.row", h("h1.said", summary.name ?? keyOf(summary)), summary.name && faint(keyOf(summary)), activity(summary), details.mode === "observe" && tag("observing", "warn")),
    h(
      "div.columns",
      h(
        "div.stack",
        card("Queue", null, items(details.queue, question, "No question is waiting.")),
        card("Tasks", null, items(details.tasks, task, "No task is open.")),
        evidence(details.evidence),
        card("Memory", memories, items(details.memories, memory, "Nothing is remembered yet.")),
      ),
      h(
        "div.stack",
        card("Context window", summary.context?.model, contextWindow(summary.context)),
        card("Usage today", "resets at 00:00 UTC", usage(summary)),
        card("Mandate", null, mandate(details)),
        card("Why it answered, or not", null, items(details.verdicts, (each) => verdict(each, details.names), "Nobody has addressed the bot.")),
        card("Ledger", null, items(details.ledger, (each) => entry(each, details.names), "Nothing is recorded yet.")),
      ),
    ),
  ];
}

const question = ({ running, author, text }) => [
  h("div.row", h("strong", author), running ? tag("running", "good") : tag("queued", "warn")),
  said(text),
];

const task = ({ id, kind, title, due, repeat, paused, requester, assignee }) => [
  h("div.row", h("strong", assignee ?? requester), tag(kind), paused && tag("paused", "warn"), h("code.faint.end", id)),
  said(title),
  due && faint(`due ${due}`, repeat ? `; repeats ${repeat}` : ""),
];

function evidence(given) {
  const title = "Evidence for the last answer";
  if (!given) return card(title, null, h("p.faint", "Nothing has been answered yet."));
  const because = (reason) => tag(reason, "accent");
  const picks = [
    ...given.files.map(({ name, reason }) => h("div.row.apart", name ? h("code", name) : faint(GONE), because(reason))),
    ...given.messages.map(({ said: line, reason }) => [
      h("div.row.apart", line ? h("div.row", h("strong", line.author), faint(time(line.at))) : faint(GONE), because(reason)),
      said(line?.text),
    ]),
    ...given.memories.map((id) => h("div.row.apart", h("div.row", "Memory", h("code", id)), because("recalled"))),
  ];
  const counts = `${picks.length} picked${given.left_out ? ` · ${plural(given.left_out, "file")} not shown` : ""}`;
  return card(title, counts, items(picks, (pick) => pick, "Nothing was added to the question and its conversation so far."));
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

const verdict = ({ at, author, because, setting, outcome }, names) => [
  h("div.row", h("strong", { title: author }, names[author]), faint(time(at)), h(`span.tag.end.${outcome === "answered" ? "good" : ""}`, outcome)),
  faint(because, setting && ` (setting: ${setting})`),
];

const entry = ({ at, event, action, outcome, requester, approver }, names) => [
  h("div.row", faint(time(at)), event, action && h("code", action), outcome && h("span.tag.end", outcome)),
  approver && faint(`asked by ${names[requester]}, decided by ${names[approver]}`),
];
