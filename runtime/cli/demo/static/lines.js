// The messages of the chat.

import { call } from "../api.js";
import { action, faint, h, tag } from "../dom.js";

const list = document.getElementById("lines");
const scroller = document.getElementById("scroller");
const drawn = [];

// It follows the end, also when an image arrives late or wraps, until the reader scrolls up.
let following = true;
let lastTop = 0;
scroller.onscroll = () => {
  const atEnd = scroller.scrollHeight - scroller.scrollTop - scroller.clientHeight < 40;
  following = atEnd || (following && scroller.scrollTop >= lastTop);
  lastTop = scroller.scrollTop;
};
const growth = new ResizeObserver(() => following && (scroller.scrollTop = scroller.scrollHeight));
growth.observe(list);
growth.observe(scroller);

/** Draws what is new or has been edited. */
export function showLines(lines, speaker) {
  lines.forEach((line, number) => {
    if (drawn[number] === JSON.stringify(line)) return;
    drawn[number] = JSON.stringify(line);
    const continues = line.name !== "Hermes" && lines[number - 1]?.name === line.name && lines[number - 1].when === line.when;
    const element = line.note ? h("li.limit.small", line.note) : draw(line, number, continues, speaker);
    if (list.children[number]) list.children[number].replaceWith(element);
    else list.append(element);
  });
}

function draw({ name, text, mention, when, images, files, buttons = [], answers, only_for }, line, continues, speaker) {
  const press = (button) => action(button, () => call("demo/click", { name: speaker(), line, button }));
  const heading = [h("strong", name), when && faint(when), answers && faint(`to ${answers}`), only_for && tag(`only ${only_for} sees this`)];
  return h(
    continues ? "li.line.continues" : "li.line",
    !continues && h(`span.avatar.${name}`, { ariaHidden: "true" }, name[0]),
    h(
      "div",
      !continues && h("div.row", heading),
      name === "Hermes" ? withCode(text) : (text || mention) && h("p.said", mention && h("span.mention", "@Hermes "), text),
      images.length && h("div.row", images.map((alt, index) => picture(alt, line, index))),
      files.map((file) => h("div", h("code", file))),
      buttons.length && h("div.row", buttons.map(press)),
    ),
  );
}

const withCode = (text) =>
  text.split(/\n?```+\n?/).map((part, index) => (index % 2 ? h("pre", part.trim()) : part.split("\n\n").map(paragraph)));

/** As much Markdown, or Slack's kind of it, as the bot's own notices use. */
function paragraph(text) {
  const aside = /^_(.*)_$/s.exec(text.trim())?.[1];
  const pieces = (aside ?? text.trim()).split(/(`[^`]+`|\*\*?[^*\s][^*\n]*\*\*?)/);
  const marked = (piece) => (piece[0] === "`" ? h("code", piece.slice(1, -1)) : h("strong", piece.replaceAll("*", "")));
  return text.trim() && h(aside ? "p.said.faint.small" : "p.said", pieces.map((piece, index) => (index % 2 ? marked(piece) : piece)));
}

function picture(alt, line, index) {
  const image = h("img", { alt, title: alt });
  call("demo/picture", { line, index }).then((url) => (image.src = url));
  return image;
}
