// Building the page. Strings only ever become text nodes, so nothing that anyone says can be markup.

/** `h("p.faint", {title: "…"}, "text", child)`. Empty children are left out. A `key` names it for `patch`. */
export function h(selector, ...children) {
  const [tag, ...classes] = selector.split(".");
  const element = document.createElement(tag);
  element.classList.add(...classes.filter(Boolean));
  if (children[0]?.constructor === Object) Object.assign(element, children.shift());
  element.append(...present(children));
  return element;
}

const HANDLERS = ["onclick", "oninput", "onchange"];

/** Make `parent` hold `fresh`, changing as little as can be, so that focus, scroll and selection stay. */
export function patch(parent, fresh) {
  const nodes = present([fresh]).map((node) => (node instanceof Node ? node : new Text(node)));
  const keyed = new Map([...parent.children].filter((old) => old.key).map((old) => [old.key, old]));
  nodes.forEach((node, index) => {
    const here = parent.childNodes[index];
    const old = node.key ? keyed.get(node.key) : !here?.key && here;
    const kept = old && old.nodeName === node.nodeName ? update(old, node) : node;
    if (kept === here) return;
    // Moving an element would take its focus, so what stands before it goes instead.
    if (kept === old) while (parent.childNodes[index] !== kept) parent.childNodes[index].remove();
    else parent.insertBefore(kept, here ?? null);
    if (kept === old) for (const [key, each] of keyed) if (!each.parentNode) keyed.delete(key);
  });
  while (parent.childNodes.length > nodes.length) parent.lastChild.remove();
}

function update(old, node) {
  if (old === node) return old;
  if (node instanceof Text) return old.data === node.data ? old : Object.assign(old, { data: node.data });
  for (const name of new Set([...old.getAttributeNames(), ...node.getAttributeNames()])) {
    const value = node.getAttribute(name);
    if (value === old.getAttribute(name)) continue;
    if (name === "style") old.style.cssText = node.style.cssText;
    else if (value === null) old.removeAttribute(name);
    else old.setAttribute(name, value);
  }
  for (const name of HANDLERS) old[name] = node[name];
  patch(old, [...node.childNodes]);
  return old;
}

export const present = (nodes) => nodes.flat(Infinity).filter(Boolean);
export const tag = (text, tone = "") => h(`span.tag.${tone}`, text);
export const faint = (...text) => h("span.faint.small", text);
export const said = (text) => text && h("p.said", text);
export const number = (value) => value.toLocaleString("en");
export const plural = (count, one, many = `${one}s`) => `${number(count)} ${count === 1 ? one : many}`;

export function time(seconds) {
  const date = new Date(seconds * 1000);
  const day = date.toDateString() === new Date().toDateString() ? {} : { month: "short", day: "numeric" };
  return date.toLocaleString([], { ...day, hour: "2-digit", minute: "2-digit", hourCycle: "h23" });
}

let toastTimer;

export function toast(text) {
  const element = document.getElementById("toast");
  Object.assign(element, { textContent: text, hidden: false });
  clearTimeout(toastTimer);
  toastTimer = setTimeout(() => (element.hidden = true), 6000);
}

/** A button that cannot be pressed again while its work runs. Shows what `work` returns or throws. */
export function action(label, work, style = "") {
  const button = h(`button.${style}`, { type: "button" }, label);
  button.onclick = async () => {
    button.disabled = true;
    const message = await work().catch((error) => error.message);
    if (message) toast(message);
    button.disabled = false;
  };
  return button;
}
