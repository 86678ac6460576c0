// The demo's page: a chat, steps to try in it, and the console beside it.

import { call, keepFresh } from "../api.js";
import { action, tag, toast } from "../dom.js";
import { offer, speakingAs } from "./composer.js";
import { showLines } from "./lines.js";

const byId = (id) => document.getElementById(id);
let chat = null;

async function update() {
  const fresh = await call("demo/transcript");
  if (!chat) {
    offer(fresh.people, fresh.takes_images);
    offerSteps(fresh.steps);
  }
  chat = fresh;
  const [state, tone] = chat.cut ? ["cut off", "bad"] : chat.connected ? ["connected", "good"] : ["reconnecting", "warn"];
  byId("label").textContent = `Simulated ${chat.label}`;
  byId("link").replaceChildren(tag(state, tone));
  byId("cut").textContent = chat.cut ? "Restore the connection" : "Cut the connection";
  showLines(chat.lines, speakingAs);
}

const refresh = keepFresh(update, 400);
const look = (view) => (byId("console").contentWindow.location.hash = view);

/** The next one to take stands out. */
function offerSteps(steps) {
  const buttons = steps.map(({ label, view }, number) =>
    action(`${number + 1}. ${label}`, async () => {
      await call("demo/take_step", { number });
      buttons.forEach((button, other) => button.classList.toggle("primary", other === number + 1));
      await refresh();
      if (number) look(view === "chat" ? `#/chat/${encodeURIComponent(chat.key)}` : `#/${view}`);
    }),
  );
  buttons[0].classList.add("primary");
  byId("steps").append(...buttons);
}

byId("cut").onclick = () => {
  look("#/");
  call("demo/cut", { down: !chat.cut }).then(refresh, (error) => toast(error.message));
};

// Loaded only now that the token is in this tab's storage, which the frame shares.
byId("console").src = "../";
