// The context file editor. It is built once and never refreshed, so that typing survives changing views.

import { call } from "./api.js";
import { faint, h, number, toast } from "./dom.js";
import { card } from "./parts.js";

const chooser = h("div");
const sheet = h("div");
const editor = h("div.editor", { key: "editor" }, chooser, sheet);
let listing = null;
let isEdited = () => false;

addEventListener("beforeunload", (event) => isEdited() && event.preventDefault());

export async function files() {
  if (!listing) await showProfile(null);
  return editor;
}

const unlessEdited = (work) => async () => {
  if (!isEdited() || confirm("Discard your unsaved changes?")) await work().catch((error) => toast(error.message));
};

async function showProfile(profile) {
  listing = await call("list_files", { profile });
  await open(listing.files.find((file) => !file.problem) ?? listing.files[0]);
}

async function open({ name }) {
  showSheet(await call("show_file", { name, profile: listing.profile }));
  showChooser(name);
}

function showChooser(current) {
  const options = listing.profiles.map((name) => h("option", { selected: name === listing.profile }, name));
  const profiles = h("select", { ariaLabel: "Profile" }, options);
  profiles.onchange = () => unlessEdited(() => showProfile(profiles.value))().then(() => (profiles.value = listing.profile));
  const entry = (file) =>
    h(
      "button.file",
      { onclick: unlessEdited(() => open(file)), ariaCurrent: file.name === current ? "true" : null },
      file.name,
      faint(file.problem ?? file.title),
    );
  chooser.replaceChildren(card("Profile", null, profiles, h("div", listing.files.map(entry))));
}

function showSheet(file) {
  const text = h("textarea", { value: file.text, spellcheck: false, readOnly: !file.editable, ariaLabel: `Text of ${file.name}` });
  const size = h("span.faint.small.end");
  const problem = h("p.over", { role: "alert", hidden: true });
  const save = h("button.primary", "Save");
  const reload = h("button", { onclick: unlessEdited(() => open(file)) }, "Reload");
  // A text area turns CRLF into LF, so the file's own text is no measure of an edit.
  const opened = text.value;
  isEdited = () => text.value !== opened;
  text.oninput = () => {
    const count = [...text.value].length;
    size.textContent = `${number(count)}${file.limit ? ` / ${number(file.limit)}` : ""} characters`;
    size.classList.toggle("over", file.limit != null && count > file.limit);
    save.disabled = !isEdited();
  };
  save.onclick = async () => {
    const change = { name: file.name, text: text.value, opened_hash: file.hash, profile: listing.profile };
    save.disabled = text.readOnly = true;
    try {
      showSheet(await call("save_file", change));
      toast(`Saved ${file.name}.`);
    } catch (error) {
      Object.assign(problem, { textContent: error.message, hidden: false });
      save.disabled = text.readOnly = false;
      const saved = await call("show_file", { name: file.name, profile: listing.profile }).catch(() => file);
      if (saved.hash !== file.hash) showConflict(saved);
    }
  };
  const conflict = h("div.stack", { hidden: true });
  // The draft stays in the editor until the operator has chosen.
  const showConflict = (saved) => {
    const overwrite = () => {
      file = saved;
      save.onclick();
    };
    const choices = [h("button", { onclick: overwrite }, "Replace it with my draft"), h("button", { onclick: unlessEdited(async () => showSheet(saved)) }, "Keep it")];
    conflict.replaceChildren(h("strong", "The file now holds this. Your draft is above, and you can still edit it."), h("pre", saved.text || "(nothing)"), h("div.row", choices));
    conflict.hidden = false;
  };
  text.oninput();
  sheet.replaceChildren(card(file.name, file.path, text, problem, conflict, h("div.row", save, reload, size), faint(file.takes_effect)));
}
