// Talking to the server. The token comes in the link's fragment, which is never sent, and lasts for this tab.

// A link opened in a new tab has no token, and asks the other tabs of this origin.
const tabs = new BroadcastChannel("token");
tabs.onmessage = ({ data }) => {
  const ours = sessionStorage.getItem("token");
  if (data) ours || sessionStorage.setItem("token", data);
  else if (ours) tabs.postMessage(ours);
};

function takeToken() {
  const token = /^#token=([\w-]+)$/.exec(location.hash)?.[1];
  if (!token) return;
  sessionStorage.setItem("token", token);
  history.replaceState(null, "", location.pathname);
}

takeToken();
addEventListener("hashchange", takeToken);
if (!sessionStorage.getItem("token")) {
  tabs.postMessage(null);
  await new Promise((resolve) => setTimeout(resolve, 200));
}

export async function call(name, body = {}) {
  const response = await fetch(`/api/${name}`, {
    method: "POST",
    headers: { authorization: `Bearer ${sessionStorage.getItem("token")}` },
    body: JSON.stringify(body),
    signal: AbortSignal.timeout(30_000),
  }).catch(() => {
    throw new Error("troupe does not answer. If it was stopped, start it again and open the new link.");
  });
  const answer = await response.json().catch(() => ({ error: `troupe failed (HTTP ${response.status}).` }));
  if (!response.ok) throw new Error(answer.error);
  return answer.result;
}

const PATIENCE = 4000;

/** Run `update` now and for ever. While it fails or lags, the page says so. Returns a way to run it at once. */
export function keepFresh(update, milliseconds) {
  const banner = document.getElementById("trouble");
  const doubt = (why) => {
    Object.assign(banner, { textContent: why, hidden: !why });
    document.body.classList.toggle("stale", Boolean(why));
  };
  const attempt = async () => {
    const lag = setTimeout(doubt, PATIENCE, "The gateway does not answer. What you see is out of date.");
    await update().then(() => doubt(""), (error) => doubt(error.message));
    clearTimeout(lag);
  };
  let latest = Promise.resolve();
  // One at a time, so that a slow answer never overwrites a newer one.
  const refresh = () => (latest = latest.then(attempt));
  const loop = async () => {
    if (!document.hidden) await refresh();
    setTimeout(loop, milliseconds);
  };
  loop();
  return refresh;
}
