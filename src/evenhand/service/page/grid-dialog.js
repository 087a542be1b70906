// A poll's scores as a grid. Each cell is saved on its own.

import { renderActions, renderButton } from "./components.js";
import { openDialog } from "./dialogs.js";
import { h } from "./dom.js";
import { scheduleRender } from "./renderer.js";
import { getLatestValue, getView, isHost, queueWrite } from "./room.js";

/** @type {(view: RoomView, member: Member, option: Option) => VNode} */
function renderCell({ scores }, member, option) {
  const savedScore = new Map(Object.entries(scores[member.id] ?? {})).get(String(option.id));
  /** @param {FieldEvent} event */
  const onchange = ({ target }) =>
    queueWrite("PUT", "/scores", {
      scores: { [member.id]: { [option.id]: target.value.trim() || null } },
    });
  const savedValue = getLatestValue("/scores", ["scores", member.id, option.id], savedScore) ?? "";
  return h(
    "td",
    { key: `${member.id} ${option.id}` },
    h("input", { "aria-label": `${member.name}: ${option.title}`, savedValue, onchange }),
  );
}

export function openGridDialog() {
  let isTransposed = false;
  const transposeGrid = () => {
    isTransposed = !isTransposed;
    scheduleRender();
  };
  openDialog("Scores", (close) => {
    const view = getView();
    const members = view.members.filter(
      ({ id, is_managed }) => id === view.me || (isHost() && view.role === "host" && is_managed),
    );
    const labels = [view.options.map(({ title }) => title), members.map(({ name }) => name)];
    const [rowLabels, columnLabels] = isTransposed ? labels.toReversed() : labels;
    /** @type {(row: number, column: number) => VNode} */
    const renderCellAt = (row, column) =>
      renderCell(
        view,
        members[isTransposed ? row : column],
        view.options[isTransposed ? column : row],
      );
    const rows = rowLabels.map((label, row) =>
      h(
        "tr",
        { key: label },
        h("th", { scope: "row" }, label),
        columnLabels.map((_, column) => renderCellAt(row, column)),
      ),
    );
    return [
      h(
        "p.muted",
        "Higher is better: 4, 8/10, 80% or a tick. Each score is saved as you go. A vote beats a score.",
      ),
      h(
        "div.grid",
        h(
          "table",
          h(
            "thead",
            h(
              "tr",
              h("td"),
              columnLabels.map((label) => h("th", { scope: "col" }, label)),
            ),
          ),
          h("tbody", rows),
        ),
      ),
      renderActions(
        renderButton("Done", () => close(), { class: "primary" }),
        renderButton("Swap rows and columns", transposeGrid),
      ),
    ];
  });
}
