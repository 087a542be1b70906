// Adds items to the list: catalogue titles, unknown titles and poll options.

import { bindDraft, renderButton, renderField, renderForm } from "./components.js";
import { openDialog } from "./dialogs.js";
import { h } from "./dom.js";
import { queueWrite } from "./room.js";
import { TitleSearch } from "./search.js";
import { readDraft, writeDraft } from "./storage.js";
import { showToast } from "./toast.js";

/** @param {string} label */
export function renderOptionsForm(label) {
  const addOptions = () => {
    const titles = readDraft("options")
      .split("\n")
      .map((line) => line.trim());
    writeDraft("options", "");
    queueWrite("PUT", "/options", { add: titles.filter(Boolean) });
  };
  const props = {
    ...bindDraft("options"),
    rows: 3,
    required: true,
    placeholder: "Pizza\nSushi\nTacos",
  };
  return renderForm(
    addOptions,
    renderField(label, h("textarea", props)),
    h("button.primary", "Add to the poll"),
  );
}

export function openAddDialog() {
  const search = new TitleSearch();
  openDialog("Add a title", (close) => {
    /** @type {(title: string, body: object) => void} */
    const addTitle = (title, body) => {
      queueWrite("PUT", "/options", body);
      close();
      showToast(`Added ${title} to the shortlist.`);
    };
    /** @param {Item} item */
    const renderItem = ({ id, title }) =>
      h(
        "li",
        h("span", title),
        renderButton("Add", () => addTitle(title, { add_items: [id] }), {
          "aria-label": `Add ${title}`,
        }),
      );
    const text = search.text.trim();
    return [
      search.renderSearch("Title", renderItem, { autofocus: true }),
      text
        ? renderButton(`Add “${text}” as typed`, () => addTitle(text, { add: [text] }))
        : h("p.muted", "You can add any title, even one that we don't know."),
    ];
  });
}
