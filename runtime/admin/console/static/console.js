// Picks the view from the address, and keeps it fresh.

import { call, keepFresh } from "./api.js";
import { conversation } from "./conversation.js";
import { h, patch, tag } from "./dom.js";
import { files } from "./files.js";
import { overview } from "./overview.js";
import { learnNames } from "./parts.js";
import { allTasks } from "./tasks.js";
import { usage } from "./usage.js";
import { forgetSettled, waiting, waitingCount } from "./waiting.js";

const view = document.getElementById("view");
let shown = null;
let render = () => [];
const redraw = () => patch(view, render());

// Each fetches what it needs, and gives a function that draws it.
const VIEWS = {
  overview: async (report) => () => overview(report, redraw),
  waiting: async (report) => () => waiting(report, redraw, refresh),
  tasks: () => call("list_tasks").then((tasks) => () => allTasks(tasks)),
  usage: () => call("usage").then((series) => () => usage(series, redraw)),
  files: () => files().then((editor) => () => editor),
  chat: (report, key) =>
    call("conversation", { chat: decodeURIComponent(key) }).then(
      (details) => () => conversation(report, details),
      (error) => () => h("p.over", error.message),
    ),
};

function showBar(report, name) {
  const running = report.gateway === "running";
  const well = running && !report.troubles.length && report.connections.every(({ state }) => state === "up");
  patch(document.getElementById("gateway"), tag(`gateway ${report.gateway}`, well ? "good" : running ? "warn" : "bad"));
  const count = waitingCount(report);
  Object.assign(document.getElementById("waiting"), { textContent: count, hidden: !count });
  document.title = `${count ? `(${count}) ` : ""}troupe console`;
  for (const link of document.querySelectorAll("nav a")) link.ariaCurrent = link.dataset.view === name ? "page" : null;
}

async function update() {
  const address = location.hash;
  const [, asked, argument = ""] = address.split("/");
  const name = Object.hasOwn(VIEWS, asked) ? asked : "overview";
  const report = await call("overview");
  learnNames(report.chats);
  showBar(report, name === "chat" ? "overview" : name);
  render = await VIEWS[name](report, argument);
  if (address !== shown) {
    forgetSettled();
    view.replaceChildren();
    scrollTo(0, 0);
  }
  shown = address;
  redraw();
}

const refresh = keepFresh(update, 1000);
addEventListener("hashchange", refresh);
