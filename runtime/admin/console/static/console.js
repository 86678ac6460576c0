// Picks the view from the address, and keeps it fresh.

import { call, keepFresh } from "./api.js";
import { conversation } from "./conversation.js";
import { h, present, tag } from "./dom.js";
import { files } from "./files.js";
import { overview } from "./overview.js";
import { keyOf, learnNames } from "./parts.js";
import { waiting, waitingCount } from "./waiting.js";

const view = document.getElementById("view");
let shown = "";

/** Only when the data has changed, so that focus and selected text stay where they are. */
function show(data, render) {
  const fingerprint = JSON.stringify([location.hash, data]);
  if (fingerprint !== shown) view.replaceChildren(...present([render()]));
  shown = fingerprint;
}

function showBar(report, name) {
  const running = report.gateway === "running";
  document.getElementById("gateway").replaceChildren(tag(`gateway ${report.gateway}`, running ? "good" : "bad"));
  const count = waitingCount(report);
  Object.assign(document.getElementById("waiting"), { textContent: count, hidden: !count });
  document.title = `${count ? `(${count}) ` : ""}troupe console`;
  for (const link of document.querySelectorAll("nav a")) link.ariaCurrent = link.dataset.view === name ? "page" : null;
}

async function showConversation(report, key) {
  const summary = report.conversations.find((chat) => keyOf(chat) === key);
  if (!summary) return show(null, () => h("p.faint", `${key} is not an enabled chat that has spoken.`));
  const details = await call("conversation", { chat: key });
  show([summary, details], () => conversation(summary, details));
}

async function update() {
  const report = await call("overview");
  const [, name, argument = ""] = location.hash.split("/");
  learnNames(report.conversations);
  showBar(report, name === "waiting" || name === "files" ? name : "overview");
  if (name === "chat") {
    await showConversation(report, decodeURIComponent(argument));
  } else if (name === "waiting") {
    show([report.approvals, report.held, report.quarantined], () => waiting(report, refresh));
  } else if (name === "files") {
    const editor = await files();
    show(null, () => editor);
  } else {
    show(report, () => overview(report));
  }
}

const refresh = keepFresh(update, 1000);
addEventListener("hashchange", refresh);
