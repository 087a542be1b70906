// Recorded sessions, and each member's standing.

import { AsyncAction } from "./async-action.js";
import * as ui from "./components.js";
import { confirmAction, hasOpenDialog } from "./dialogs.js";
import { h } from "./dom.js";
import { formatCount, formatDate, formatList } from "./format.js";
import { renderRatingControl } from "./rating-row.js";
import { fetchRoom, getView, isHost, queueWrite, refreshHooks, refreshRoom } from "./room.js";
import { formatRoute, getRoute, navigateToTab } from "./routes.js";
import { showToast } from "./toast.js";

/** A smaller absolute balance is shown as even. */
const BALANCE_TOLERANCE = 0.05;
const ledgerAction = new AsyncAction();

/** @param {Session} session */
const formatChoice = ({ chosen }) => formatList(chosen.map(({ title }) => title));

/** @type {RoomView | null} */
let previousView = null;
// When another member records a session, the shortlist becomes the next round's. Leaving it
// shows what happened, and keeps a second "We chose this" from recording a different item.
refreshHooks.add(async () => {
  const [previous, view] = [previousView, getView()];
  previousView = view;
  const [session] = view.evenings;
  if (previous?.id !== view.id || view.round <= previous.round || !session) return;
  if (previous.evenings.some(({ id }) => id === session.id)) return;
  const tab = getRoute().get("tab") ?? "pick";
  if (tab === "pick" && !hasOpenDialog()) navigateToTab(view.id, "history");
  else if (tab !== "history") showToast(`It's decided: ${formatChoice(session)}.`);
});

let influence = { key: "", summary: /** @type {string | null} */ (null) };

/** An estimate is expensive, so votes do not request a new one. @param {RoomView} view */
const getInfluenceKey = ({ id, mode, members, evenings }) =>
  JSON.stringify([id, mode, members.map(({ name }) => name), evenings.map(({ id }) => id)]);

refreshHooks.add(async () => {
  const key = getInfluenceKey(getView());
  if (getRoute().get("tab") !== "history") influence.key = "";
  else if (key !== influence.key && getView().evenings.length)
    influence = { key, summary: (await fetchRoom("GET", "/influence")).summary };
});

/** @param {RoomView} view */
export function renderLatestSession({ id, me, mode, evenings: [session] }) {
  if (!session) return null;
  const isUnrated =
    me !== null && mode === "ratings" && session.chosen.some((item) => item.my_rating === null);
  return h(
    "p.card.latest-session",
    `On ${formatDate(session.date)} we chose `,
    h("strong", formatChoice(session)),
    ". ",
    isUnrated && h("a", { href: formatRoute({ room: id, tab: "history" }) }, "How was it?"),
  );
}

/** @type {(view: RoomView, session: Session) => VNode} */
function renderSession(view, session) {
  const { id, date, chosen, attendees } = session;
  const titles = formatChoice(session);
  const undoSession = async () => {
    const message = `${titles} will no longer count as chosen, for anyone.`;
    if (await confirmAction("Undo this evening?", message, "Undo it"))
      queueWrite("DELETE", `/evenings/${encodeURIComponent(id)}`);
  };
  const canRate = view.me !== null && view.mode === "ratings" && view.catalogue !== null;
  return h(
    "li.card.stack",
    { key: id },
    h(
      "div.item-head",
      h("div", h("h3", titles), h("p.muted", `${formatDate(date)} · ${formatList(attendees)}`)),
      view.role !== "viewer" &&
        ui.renderButton("Undo", undoSession, { class: "plain", "aria-label": `Undo ${titles}` }),
    ),
    canRate &&
      chosen.map((item) =>
        h(
          "div.afterwards",
          h("span.muted", chosen.length > 1 ? item.title : "How was it?"),
          renderRatingControl(item, item.my_rating),
        ),
      ),
  );
}

/** @type {(view: RoomView, member: Member) => VNode} */
function renderStanding(view, member) {
  const { balance, evening_count } = member;
  const direction = balance < 0 ? "Owed a turn" : "Ahead";
  const standing = Math.abs(balance) < BALANCE_TOLERANCE ? "Even" : direction;
  return h(
    "li.member",
    ui.renderAvatar(view, member),
    h(
      "span",
      h("strong", member.name),
      h("small", `${standing} · ${formatCount(evening_count, "evening")}`),
    ),
  );
}

/** @param {File} file */
const importLedger = (file) =>
  ledgerAction.runAction(async () => {
    await fetchRoom("POST", "/ledger", { body: file.slice(), asHost: true });
    showToast(`Added the evenings in ${file.name}.`);
    await refreshRoom();
  });

const exportLedger = () =>
  ledgerAction.runAction(async () => {
    const { ledger } = await fetchRoom("GET", "/export");
    ui.downloadFile("evenhand-ledger.json", JSON.stringify(ledger, null, 2));
  });

/** @param {RoomView} view */
export const renderHistory = (view) => [
  h("h2", { tabindex: -1 }, "What we chose"),
  h(
    "div.columns",
    view.evenings.length
      ? h(
          "ul.stack.sessions",
          view.evenings.map((session) => renderSession(view, session)),
        )
      : h(
          "p.card",
          "Nothing yet. When you've decided, tap “We chose this”, and it's remembered here.",
        ),
    h(
      "div.stack",
      view.evenings.length > 0 &&
        h(
          "section.card.stack",
          h("h3", "Whose turn is it?"),
          influence.key === getInfluenceKey(view) &&
            influence.summary &&
            h("p.influence", influence.summary),
          h("p.muted", "The next list leans toward whoever is owed a turn."),
          h(
            "ul.rows.standings",
            view.members
              .toSorted((left, right) => left.balance - right.balance)
              .map((member) => renderStanding(view, member)),
          ),
        ),
      isHost() && ui.renderFileButton("Add evenings from a file", importLedger, { class: "plain" }),
      view.role !== "viewer" &&
        view.evenings.length > 0 &&
        ui.renderButton("Save the evenings to a file", exportLedger, { class: "plain" }),
      ui.renderError(ledgerAction.error),
    ),
  ),
];
