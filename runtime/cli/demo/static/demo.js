// The demo's page: a chat, steps to try in it, and the console beside it.

import { call, keepFresh } from "../api.js";
import { action, tag, toast } from "../dom.js";
import { offer, prepare, speakingAs } from "./composer.js";
import { showLines } from "./lines.js";

const byId = (id) => document.getElementById(id);
let chat = null;

async function update() {
  const fresh = await call("demo/transcript");
  if (!chat) offer(fresh.people, fresh.takes_images);
  chat = fresh;
  const [state, tone] = chat.cut ? ["cut off", "bad"] : chat.connected ? ["connected", "good"] : ["reconnecting", "warn"];
  byId("label").textContent = `Simulated ${chat.label}`;
  byId("link").replaceChildren(tag(state, tone));
  byId("cut").textContent = chat.cut ? "Restore the connection" : "Cut the connection";
  showLines(chat.lines, speakingAs);
}

const refresh = keepFresh(update, 400);
const look = (view) => (byId("console").contentWindow.location.hash = view);

function step(label, name, question, view) {
  return action(label, async () => {
    prepare(name, `@Hermes ${question}`);
    look(view());
  });
}

byId("steps").append(
  action("1. Let them talk", () => call("demo/replay").then(refresh)),
  step("2. Ask late", "Chen", "what do Ada's screenshots say about the checkout deploy?", () => `#/chat/${encodeURIComponent(chat.key)}`),
  step("3. Need approval", "Ben", "how full is the disk?", () => "#/waiting"),
);

byId("cut").onclick = () => {
  look("#/");
  call("demo/cut", { down: !chat.cut }).then(refresh, (error) => toast(error.message));
};

// Loaded only now that the token is in this tab's storage, which the frame shares.
byId("console").src = "../";
