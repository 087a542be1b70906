// The list on which members vote: a film room's shortlist, or all options of a poll.

import { openAddDialog, renderOptionsForm } from "./add-options.js";
import { renderActions, renderButton, renderNotes } from "./components.js";
import { h } from "./dom.js";
import { describeFilters, openFiltersDialog } from "./filters-dialog.js";
import { formatMembers } from "./format.js";
import { openGridDialog } from "./grid-dialog.js";
import { renderLatestSession } from "./history-view.js";
import { renderItemCard } from "./item-card.js";
import { renderResult } from "./result-view.js";
import { isHost } from "./room.js";
import { formatRoute } from "./routes.js";
import { openTableDialog } from "./table-dialog.js";

let displayOrder = { key: "", ids: /** @type {Id[]} */ ([]) };

/**
 * Keeps each item at its index during a round, so that votes never move a card under a finger.
 * @type {(view: RoomView) => RankedItem[]}
 */
function getStableItems({ id, round, rating_count, list: { items } }) {
  const key = `${id} ${round} ${rating_count}`;
  const previousIds = displayOrder.key === key ? displayOrder.ids : [];
  const additions = items.filter((item) => !previousIds.includes(item.id));
  const retained = previousIds.flatMap(
    (itemId) => items.find((item) => item.id === itemId) ?? additions.shift() ?? [],
  );
  const ordered = [...retained, ...additions];
  displayOrder = { key, ids: ordered.map((item) => item.id) };
  return ordered;
}

/** @param {RoomView} view */
function describeProgress(view) {
  if (!view.winner) return "";
  if (view.winner.is_final) return `Everyone has voted. It's ${view.winner.title}.`;
  return view.waiting_for.length ? `Waiting for ${formatMembers(view, view.waiting_for)}.` : "";
}

/** @param {RoomView} view */
function renderRatingPrompt(view) {
  const me = view.members.find(({ id }) => id === view.me);
  if (view.mode === "poll" || !view.catalogue) return null;
  const href = formatRoute({ room: view.id, tab: "tastes" });
  return (
    me &&
    !me.has_tastes &&
    h("p.note", h("a", { href }, "Rate a few films"), " so that this list fits you too.")
  );
}

/** @param {RoomView} view */
export function renderShortlist(view) {
  const isPoll = view.mode === "poll";
  const canEdit = view.role !== "viewer" && (isPoll || view.catalogue !== null);
  const items = isPoll ? view.options : getStableItems(view);
  const filters = describeFilters(view);
  const pollTools = [
    renderOptionsForm("Add options, one on each line"),
    renderActions(
      items.length > 0 && renderButton("Give scores", openGridDialog),
      isHost() && renderButton("Read a form or table", openTableDialog),
    ),
  ];
  const list = h(
    "section.stack",
    h(
      "div.section-head",
      h("h2", { tabindex: -1 }, isPoll ? "What shall we pick?" : "Our shortlist"),
      canEdit &&
        renderActions(
          !isPoll && renderButton("Add a title", openAddDialog),
          renderButton(isPoll ? "Settings" : "Filters", openFiltersDialog),
        ),
    ),
    h("p.progress", { role: "status" }, describeProgress(view)),
    filters && h("p.muted", filters),
    renderRatingPrompt(view),
    view.list.items.some(({ predictions }) => predictions) &&
      h("p.muted", "Each % is the chance that they'll like it, until they vote."),
    h(
      "ul.stack.shortlist",
      items.map((item) => renderItemCard(view, item)),
    ),
    (!isPoll || items.length > 0) && renderNotes(view.list.notes),
    isPoll && canEdit && h("div.card.stack", pollTools),
  );
  return [renderLatestSession(view), h("div.columns", list, renderResult(view))];
}
