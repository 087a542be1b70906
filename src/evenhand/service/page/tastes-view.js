// A member's own tastes: cold-start questions, search, import and past ratings.

import { AsyncAction } from "./async-action.js";
import * as ui from "./components.js";
import { h } from "./dom.js";
import { formatCount, removeOptionHints } from "./format.js";
import { renderRatingRow } from "./rating-row.js";
import { scheduleRender } from "./renderer.js";
import { fetchRoom, getLatestValue, queueWrite, refreshHooks, refreshRoom, room } from "./room.js";
import { getRoute, navigateToTab } from "./routes.js";
import { describeCatalogue, TitleSearch } from "./search.js";

const QUESTION_COUNT = 12;
const PAGE_SIZE = 6;

/** @param {string} owner */
const createState = (owner) => ({
  owner,
  tastes: /** @type {Tastes | null} */ (null),
  questions: /** @type {Item[] | null} */ (null),
  summary: /** @type {ImportSummary | null} */ (null),
  visibleCounts: { ratings: PAGE_SIZE, doubtful: PAGE_SIZE / 2, unknown: PAGE_SIZE },
  search: new TitleSearch(),
  upload: new AsyncAction(),
  paging: new AsyncAction(),
});
let currentState = createState("");

/** Returns the state of the current member, so that one member never sees another's. */
function getState() {
  const owner = `${room.id} ${room.view?.me}`;
  if (currentState.owner !== owner) currentState = createState(owner);
  return currentState;
}

/** @returns {Promise<Item[]>} */
const fetchQuestions = async () =>
  (await fetchRoom("GET", "/questions", { query: [["count", `${QUESTION_COUNT}`]] })).items;

refreshHooks.add(async () => {
  const { me, catalogue, mode } = room.view ?? {};
  const state = getState();
  // After leaving the tab, `tastes` would be stale: a saved rating would look unsaved.
  if (getRoute().get("tab") !== "tastes") state.tastes = null;
  else if (me && catalogue && mode === "ratings") {
    const requests = [fetchRoom("GET", "/ratings"), state.questions ?? fetchQuestions()];
    [state.tastes, state.questions] = await Promise.all(requests);
  }
});

/** @type {(key: "ratings" | "doubtful" | "unknown", rows: VNode[]) => View} */
function renderPaged(key, rows) {
  const { visibleCounts } = getState();
  const showMore = () => {
    visibleCounts[key] *= 4;
    scheduleRender();
  };
  const hiddenCount = rows.length - visibleCounts[key];
  return [
    h("ul.rows", { class: key }, rows.slice(0, visibleCounts[key])),
    hiddenCount > 0 && ui.renderButton(`Show more (${hiddenCount})`, showMore, { class: "plain" }),
  ];
}

/** @param {UnmatchedEntry} unmatched */
function renderSuggestions({ entry, suggestions }) {
  /** @param {Id | null} item */
  const resolveEntry = (item) => queueWrite("PUT", "/matches", { matches: { [entry]: item } });
  return h(
    "li.stack",
    { key: entry },
    h("p", "Is ", h("strong", entry), " one of these?"),
    ui.renderActions(
      suggestions.map(({ id, title }) => ui.renderButton(title, () => resolveEntry(id))),
      ui.renderButton("No, skip it", () => resolveEntry(null), { class: "plain" }),
    ),
  );
}

/** @param {Tastes} tastes */
function renderImport({ ratings, wanted, unmatched }) {
  const state = getState();
  /** @param {File} file */
  const importExport = (file) =>
    state.upload.runAction(async () => {
      state.summary = await fetchRoom("POST", "/ratings/import", {
        body: file,
        query: [["name", file.name]],
      });
      state.questions = null;
      await refreshRoom();
    });
  const open = unmatched.filter(
    ({ entry }) => getLatestValue("/matches", ["matches", entry], "open") === "open",
  );
  const doubtful = open.filter(({ suggestions }) => suggestions.length);
  const unknown = open.filter(({ suggestions }) => !suggestions.length);
  const totals = [
    formatCount(ratings.length, "rating"),
    wanted.length && `${wanted.length} on your watchlist`,
    doubtful.length && `${doubtful.length} to check`,
    unknown.length && `${unknown.length} not found`,
  ];
  return h(
    "section.stack",
    ui.renderFileButton(
      state.upload.isPending ? "Reading…" : "Import from Letterboxd or IMDb",
      importExport,
    ),
    ui.renderError(state.upload.error),
    state.summary && [
      h(
        "p.import-summary",
        { role: "status" },
        `You now have ${totals.filter(Boolean).join(", ")}.`,
      ),
      removeOptionHints(state.summary.notes).map((note) => h("p.muted", note)),
    ],
    doubtful.length > 0 && renderPaged("doubtful", doubtful.map(renderSuggestions)),
    unknown.length > 0 && [
      h(
        "p",
        h("strong", "Not found. "),
        describeCatalogue(),
        " You can still add any title to the shortlist.",
      ),
      renderPaged(
        "unknown",
        unknown.map(({ entry }) => h("li", entry)),
      ),
    ],
  );
}

/** @param {RoomView} view */
export function renderTastes(view) {
  const state = getState();
  const { tastes, questions, search, paging } = state;
  if (!tastes) return h("p.muted", "Finding films to ask you about…");
  const savedRatings = new Map(
    tastes.ratings.map(({ id, rating }) => [String(id), rating ?? null]),
  );
  /** @param {Item} item */
  const renderRow = (item) => renderRatingRow(item, savedRatings.get(String(item.id)) ?? null);
  const loadNextQuestions = async () => {
    const skipped = (questions ?? [])
      .map(({ id }) => id)
      .filter(
        (id) => getLatestValue("/ratings", ["ratings", id], savedRatings.get(String(id))) == null,
      );
    await fetchRoom("PUT", "/ratings", { body: { skipped } });
    state.questions = await fetchQuestions();
    scrollTo(0, 0);
  };
  return [
    h("h2", { tabindex: -1 }, "What do you like?"),
    h(
      "p.muted",
      "Rate the ones you've seen, and scroll past the rest. Five is a good start.",
      view.role === "member" && " Nobody else sees your ratings.",
    ),
    h(
      "div.columns",
      h(
        "section.card.stack",
        renderImport(tastes),
        search.renderSearch("Search for a favourite", renderRow),
        !search.text.trim() && [
          h("ul.rows.questions", questions?.map(renderRow)),
          ui.renderButton("Show me other films", () => paging.runAction(loadNextQuestions)),
          ui.renderError(paging.error),
        ],
      ),
      tastes.ratings.length > 0 &&
        h(
          "section.card.stack",
          h("h3", { tabindex: -1 }, "Your ratings"),
          renderPaged("ratings", tastes.ratings.map(renderRow)),
        ),
    ),
    h(
      "div.next-step",
      h("span", `${view.rating_count} rated`),
      ui.renderButton("See our shortlist", () => navigateToTab(view.id, "pick"), {
        class: "primary",
      }),
    ),
  ];
}
