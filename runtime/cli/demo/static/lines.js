// The messages of the chat.

import { call } from "../api.js";
import { action, faint, h, tag } from "../dom.js";

const list = document.getElementById("lines");
const scroller = document.getElementById("scroller");
const drawn = [];

/** Draws what is new or has been edited, and follows the end unless the reader has scrolled away. */
export function showLines(lines, speaker) {
  const following = scroller.scrollHeight - scroller.scrollTop - scroller.clientHeight < 80;
  lines.forEach((line, number) => {
    if (drawn[number] === JSON.stringify(line)) return;
    drawn[number] = JSON.stringify(line);
    const continues = line.name !== "Hermes" && lines[number - 1]?.name === line.name;
    const element = draw(line, number, continues, speaker);
    if (list.children[number]) list.children[number].replaceWith(element);
    else list.append(element);
    if (following) scroller.scrollTop = scroller.scrollHeight;
  });
}

function draw({ name, text, mention, images = [], buttons = [], answers, only_for }, line, continues, speaker) {
  const press = (button) => action(button, () => call("demo/click", { name: speaker(), line, button }));
  const heading = [h("strong", name), answers && faint(`to ${answers}`), only_for && tag(`only ${only_for} sees this`)];
  return h(
    continues ? "li.line.continues" : "li.line",
    !continues && h(`span.avatar.${name}`, { ariaHidden: "true" }, name[0]),
    h(
      "div",
      !continues && h("div.row", heading),
      name === "Hermes" ? withCode(text) : (text || mention) && h("p.said", mention && h("span.mention", "@Hermes "), text),
      images.length && h("div.row", images.map((alt, index) => picture(alt, line, index))),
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
