// The leading item, the reason for it, and the comparison with plain averaging.

import { renderActions, renderButton } from "./components.js";
import { h } from "./dom.js";
import { formatList, formatMembers, getLocalDate } from "./format.js";
import { queueWrite } from "./room.js";
import { navigateToTab } from "./routes.js";
import { openResultDialog } from "./share-dialogs.js";

/** @type {(view: RoomView, item: Item) => void} */
export function recordSession({ id, round }, item) {
  queueWrite("POST", "/evenings", { item: item.id, round, date: getLocalDate() });
  navigateToTab(id, "history");
}

/** @type {(label: string, items: Item[]) => View} */
const renderDifference = (label, items) =>
  items.length > 0 && h("p.muted", h("strong", label), formatList(items.map(({ title }) => title)));

/** @param {RoomView} view */
export function renderResult(view) {
  const { winner, comparison, waiting_for, list } = view;
  if (!winner) return null;
  return h(
    "div.stack.result",
    h(
      "section.card.stack.winner",
      h("h2.caption", { tabindex: -1 }, winner.is_final ? "The winner" : "In the lead"),
      h("p.winner-title", winner.title),
      h("p", winner.reason),
      waiting_for.length > 0 &&
        h("p.waiting", `Still to vote: ${formatMembers(view, waiting_for)}.`),
      view.role !== "viewer" &&
        renderActions(
          renderButton("We chose this", () => recordSession(view, winner), { class: "gold" }),
          renderButton("Share", () => openResultDialog()),
        ),
    ),
    view.mode === "poll" &&
      h(
        "section.card.stack",
        h("h2.caption", "Best first"),
        h(
          "ol.ranking",
          list.items.map(({ title }) => h("li", title)),
        ),
      ),
    comparison &&
      h(
        "section.card.stack.comparison",
        h("h2.caption", "Why not just take the average?"),
        h("p", comparison.summary),
        renderDifference("Only on our list: ", comparison.only_here),
        renderDifference("Only by averaging: ", comparison.only_average),
      ),
  );
}
