// Building the page. Strings only ever become text nodes, so nothing that anyone says can be markup.

/** `h("p.faint", {title: "…"}, "text", child)`. Empty children are left out. */
export function h(selector, ...children) {
  const [tag, ...classes] = selector.split(".");
  const element = document.createElement(tag);
  element.classList.add(...classes.filter(Boolean));
  if (children[0]?.constructor === Object) Object.assign(element, children.shift());
  element.append(...present(children));
  return element;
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
