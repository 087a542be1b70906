// Title search. The text and its results are stored together, so neither outlives the other.

import { renderError, renderField } from "./components.js";
import { h } from "./dom.js";
import { getErrorMessage } from "./format.js";
import { scheduleRender } from "./renderer.js";
import { fetchRoom, getView } from "./room.js";

const DEBOUNCE_MS = 200;

export function describeCatalogue() {
  const year = getView().catalogue?.last_year;
  return year ? `The films we know go up to ${year}.` : "";
}

export class TitleSearch {
  text = "";
  /** Null until the current text has results. @type {RatedItem[] | null} */
  items = null;
  error = "";
  #timer = 0;

  async #loadItems() {
    const { text } = this;
    if (!text.trim() || !getView().catalogue) return;
    try {
      const { items } = await fetchRoom("GET", "/items", { query: [["q", text]] });
      if (text === this.text) this.items = items;
    } catch (error) {
      if (text === this.text) this.error = getErrorMessage(error);
    }
    scheduleRender();
  }

  /** @param {string} text */
  setText(text) {
    Object.assign(this, { text, items: null, error: "" });
    clearTimeout(this.#timer);
    this.#timer = setTimeout(() => this.#loadItems(), DEBOUNCE_MS);
    scheduleRender();
  }

  /** @type {(label: string, renderItem: (item: RatedItem) => View, props?: Props) => View} */
  renderSearch(label, renderItem, props) {
    /** @param {FieldEvent} event */
    const oninput = ({ target }) => this.setText(target.value);
    return [
      renderField(
        label,
        h("input", { type: "search", maxlength: 200, value: this.text, oninput, ...props }),
      ),
      renderError(this.error),
      this.items && [
        h("ul.rows.search-results", this.items.map(renderItem)),
        h(
          "p.muted",
          { role: "status" },
          this.items.length === 0 && "Nothing found. ",
          describeCatalogue(),
        ),
      ],
    ];
  }
}
