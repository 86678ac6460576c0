// Talking to the server. The token comes in the link's fragment, which is never sent, and lasts for this tab.

function takeToken() {
  const token = /^#token=([\w-]+)$/.exec(location.hash)?.[1];
  if (!token) return;
  sessionStorage.setItem("token", token);
  history.replaceState(null, "", location.pathname);
}

takeToken();
addEventListener("hashchange", takeToken);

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

/** Run `update` now and for ever, with its failure in the page's banner. Returns a way to run it at once. */
export function keepFresh(update, milliseconds) {
  const banner = document.getElementById("trouble");
  let latest = Promise.resolve();
  // One at a time, so that a slow answer never overwrites a newer one.
  const refresh = () =>
    (latest = latest.then(update).then(
      () => void (banner.hidden = true),
      (error) => void Object.assign(banner, { textContent: error.message, hidden: false }),
    ));
  const loop = async () => {
    if (!document.hidden) await refresh();
    setTimeout(loop, milliseconds);
  };
  loop();
  return refresh;
}
