// Controls that several views use.

import { h } from "./dom.js";
import { scheduleRender } from "./renderer.js";
import { readDraft, writeDraft } from "./storage.js";

const DOUBLE_TAP_MS = 400;
let lastClickTime = 0;

/**
 * The second tap of a double tap is ignored: the first may have moved another control under it.
 * @type {(label: View, onClick: () => unknown, props?: Props) => VNode}
 */
export function renderButton(label, onClick, props = {}) {
  /** @param {MouseEvent} event */
  const onclick = ({ detail, timeStamp }) => {
    if (detail > 1 && timeStamp - lastClickTime < DOUBLE_TAP_MS) return;
    lastClickTime = timeStamp;
    onClick();
  };
  return h("button", { type: "button", onclick, ...props }, label);
}

/** @param {View[]} children */
export const renderActions = (...children) => h("div.actions", children);

/** @param {string} message */
export const renderError = (message) => message !== "" && h("p.error", { role: "alert" }, message);

/** @param {string[]} notes */
export const renderNotes = (notes) => notes.map((note) => h("p.note", note));

/** @type {(label: string, control: View) => VNode} */
export const renderField = (label, control) => h("label.field", h("span", label), control);

/** @type {(title: string, ...children: View[]) => VNode} */
export const renderSection = (title, ...children) =>
  h("section.stack", { key: title }, h("h3", { tabindex: -1 }, title), children);

/** @type {(onSubmit: () => unknown, ...children: View[]) => VNode} */
export function renderForm(onSubmit, ...children) {
  /** @param {Event} event */
  const onsubmit = (event) => {
    event.preventDefault();
    onSubmit();
  };
  return h("form.stack", { onsubmit }, children);
}

/**
 * Returns the props of a text control whose content survives a closed dialog and a reload.
 * @type {(key: string, onInput?: () => unknown) => Props}
 */
export const bindDraft = (key, onInput = scheduleRender) => ({
  value: readDraft(key),
  autocomplete: "off",
  oninput: ({ target }) => {
    writeDraft(key, target.value);
    onInput();
  },
});

/** @type {<T>(label: string, value: T, options: [T, string][], onChange: (value: T) => unknown) => VNode} */
export function renderSelect(label, value, options, onChange) {
  const index = options.findIndex(([optionValue]) => optionValue === value);
  return renderField(
    label,
    h(
      "select",
      { savedValue: String(index), onchange: ({ target }) => onChange(options[+target.value][0]) },
      options.map(([, text], optionIndex) => h("option", { value: String(optionIndex) }, text)),
    ),
  );
}

/** @type {(label: string, onFile: (file: File) => unknown, props?: Props) => VNode} */
export function renderFileButton(label, onFile, props) {
  const openFilePicker = () => {
    const input = Object.assign(document.createElement("input"), { type: "file" });
    input.onchange = () => input.files?.[0] && onFile(input.files[0]);
    input.click();
  };
  return renderButton(label, openFilePicker, props);
}

/** @type {(view: RoomView, member: Member) => VNode} */
export const renderAvatar = (view, member) =>
  h("span.avatar", {
    "aria-hidden": true,
    "data-initial": [...member.name][0]?.toUpperCase(),
    "--hue": 35 + 137.5 * view.members.indexOf(member),
  });

/** @type {(fileName: string, content: string) => void} */
export function downloadFile(fileName, content) {
  const href = URL.createObjectURL(new Blob([content], { type: "application/json" }));
  Object.assign(document.createElement("a"), { href, download: fileName }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}
