// Writing a message, as any of the people.

import { call } from "../api.js";
import { h, toast } from "../dom.js";

const [chat, text, speaker, picker, attached, send] = ["chat", "text", "speaker", "picker", "attached", "send"].map(
  (id) => document.getElementById(id),
);
const MENTION = /(?<![\w.+-])@hermes\b(?![.-]\w)\s*/i;
let files = [];

export const speakingAs = () => speaker.value;

export function offer(people, takesImages) {
  speaker.append(...people.map((name) => h("option", { value: name }, `As ${name}`)));
  document.getElementById("attach").hidden = !takesImages;
}

function prepare(name, words) {
  speaker.value = name;
  text.value = words;
  text.focus();
}

function hold(chosen) {
  files = chosen;
  const remove = (file) => () => hold(files.filter((other) => other !== file));
  attached.replaceChildren(...files.map((file) => h("button", { onclick: remove(file), title: "Remove" }, `${file.name} ×`)));
  attached.hidden = !files.length;
}

const encoded = (file) =>
  new Promise((resolve, reject) => {
    const reader = new FileReader();
    reader.onload = () => resolve({ name: file.name, url: reader.result });
    reader.onerror = () => reject(new Error(`${file.name} cannot be read`));
    reader.readAsDataURL(file);
  });

send.onclick = async () => {
  send.disabled = text.readOnly = true;
  try {
    const message = { name: speaker.value, text: text.value.replace(MENTION, "").trim(), mention: MENTION.test(text.value) };
    await call("demo/say", { ...message, images: await Promise.all(files.map(encoded)) });
    text.value = "";
    hold([]);
  } catch (error) {
    toast(error.message);
  }
  send.disabled = text.readOnly = false;
};

text.onkeydown = (event) => {
  if (event.key !== "Enter" || event.shiftKey || event.isComposing) return;
  event.preventDefault();
  send.click();
};
text.onpaste = (event) => hold([...files, ...event.clipboardData.files]);

document.getElementById("mention").onclick = () => prepare(speaker.value, `@Hermes ${text.value.replace(MENTION, "")}`);
document.getElementById("attach").onclick = () => picker.click();
picker.onchange = () => {
  hold([...files, ...picker.files]);
  picker.value = "";
};

chat.ondragover = (event) => {
  event.preventDefault();
  chat.classList.add("dropping");
};
chat.ondragleave = () => chat.classList.remove("dropping");
chat.ondrop = (event) => {
  event.preventDefault();
  chat.classList.remove("dropping");
  hold([...files, ...event.dataTransfer.files]);
};
