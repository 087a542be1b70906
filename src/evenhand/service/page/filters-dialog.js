// The room's filters, vetoes and pool.

import { AsyncAction } from "./async-action.js";
import * as ui from "./components.js";
import { openDialog } from "./dialogs.js";
import { h } from "./dom.js";
import { capitalizeWords, formatCount, getMemberName, removeOptionHints } from "./format.js";
import { fetchRoom, getLatestValue, getView, isHost, queueWrite, refreshRoom } from "./room.js";
import { TitleSearch } from "./search.js";
import { showToast } from "./toast.js";

/** @type {Partial<Record<keyof Settings, [unknown, string][]>>} */
const SETTING_OPTIONS = {
  k: [3, 5, 8, 10, 20].map((count) => [count, String(count)]),
  seen: [
    [null, "Leave it out"],
    ["unless-disliked", "Keep it, unless they disliked it"],
    ["unless-all", "Keep it, unless we all have"],
    ["allow", "Always keep it"],
  ],
  watchlist: [
    [null, "Don't matter"],
    ["anyone", "Only what's on someone's"],
    ["everyone", "Only what's on everyone's"],
  ],
  blanks: [
    ["lowest", "Their lowest score"],
    ["mean", "Their average score"],
  ],
  rule: [
    [null, "Something everyone enjoys"],
    ["gfar", "A favourite for each of us"],
    ["average", "The best average"],
  ],
};

/** @param {Partial<Record<keyof Settings, unknown>>} changes */
const updateSettings = (changes) => queueWrite("PATCH", "", changes);

/** @type {(target: { item?: Id, genre?: string | null }, isActive: boolean, asHost?: boolean) => void} */
export const setVeto = (target, isActive, asHost) =>
  queueWrite("PUT", "/vetoes", { ...target, is_active: isActive }, asHost);

/** @param {RoomView} view */
export function describeFilters({ settings, pool, vetoes }) {
  const parts = [
    settings.genres.map(capitalizeWords).join(" or "),
    settings.min_year && `From ${settings.min_year}`,
    settings.max_year && `Up to ${settings.max_year}`,
    settings.max_minutes && `At most ${settings.max_minutes} min`,
    settings.watchlist && "From watchlists",
    pool && `Only from ${pool.name}`,
    vetoes.length && formatCount(vetoes.length, "veto", "vetoes"),
  ];
  return parts.filter(Boolean).join(" · ") || null;
}

/** @type {(label: string, key: keyof Settings) => VNode} */
function renderSetting(label, key) {
  const value = getView().settings[key];
  const options = [...(SETTING_OPTIONS[key] ?? [])];
  if (!options.some(([option]) => option === value))
    options.push([value, key === "k" ? String(value) : "As it was set before"]);
  return ui.renderSelect(label, value, options, (chosen) => updateSettings({ [key]: chosen }));
}

/** @type {(label: string, key: "min_year" | "max_year" | "max_minutes") => VNode} */
const renderBound = (label, key) =>
  ui.renderField(
    label,
    h("input", {
      type: "number",
      placeholder: "Any",
      savedValue: getLatestValue("", [key], getView().settings[key]) ?? "",
      onchange: ({ target }) => updateSettings({ [key]: target.value ? +target.value : null }),
    }),
  );

/** @param {Catalogue} catalogue */
function renderCatalogueFilters({ genres, has_years, has_minutes }) {
  const selected = getLatestValue("", ["genres"], getView().settings.genres);
  /** @param {string} genre */
  const renderGenre = (genre) => {
    const toggled = [...new Set(selected).symmetricDifference(new Set([genre]))];
    return ui.renderButton(capitalizeWords(genre), () => updateSettings({ genres: toggled }), {
      "aria-pressed": selected.includes(genre),
    });
  };
  return [
    has_years &&
      h(
        "div.inline-form",
        renderBound("From year", "min_year"),
        renderBound("To year", "max_year"),
      ),
    has_minutes && renderBound("Longest, in minutes", "max_minutes"),
    genres.length > 0 &&
      ui.renderSection("In the mood for", h("div.chips", genres.map(renderGenre))),
  ];
}

/** @type {(view: RoomView, search: TitleSearch, genres: string[] | null) => VNode} */
function renderVetoes(view, search, genres) {
  const rows = view.vetoes.map(({ item, genre, owner }) => {
    const label = item?.title ?? capitalizeWords(genre ?? "");
    const liftVeto = () => setVeto(item ? { item: item.id } : { genre }, false, owner !== view.me);
    return h(
      "li",
      h("span", label, h("small", `Vetoed by ${getMemberName(view, owner)}`)),
      (isHost() || owner === view.me) &&
        ui.renderButton("Lift", liftVeto, { "aria-label": `Lift the veto on ${label}` }),
    );
  });
  /** @param {Item} item */
  const renderItem = ({ id, title }) => {
    const vetoItem = () => {
      setVeto({ item: id }, true);
      search.setText("");
    };
    return h(
      "li",
      h("span", title),
      ui.renderButton("Veto", vetoItem, { "aria-label": `Veto ${title}` }),
    );
  };
  /** @param {FieldEvent} event */
  const onchange = ({ target }) => target.value && setVeto({ genre: target.value }, true);
  const genreOptions = ["", ...(genres ?? [])].map((value) =>
    h("option", { value }, capitalizeWords(value) || "Choose…"),
  );
  return ui.renderSection(
    "Vetoes",
    rows.length ? h("ul.rows.vetoes", rows) : h("p.muted", "Nobody has vetoed anything."),
    genres && [
      genres.length > 0 &&
        ui.renderField("Veto a genre", h("select", { value: "", onchange }, genreOptions)),
      search.renderSearch("Veto a film", renderItem),
    ],
  );
}

/** @type {(view: RoomView, upload: AsyncAction) => VNode} */
function renderPool({ pool }, upload) {
  /** @param {File} file */
  const importPool = (file) =>
    upload.runAction(async () => {
      /** @type {ImportSummary} */
      const summary = await fetchRoom("PUT", "/pool", { body: file, query: [["name", file.name]] });
      showToast(
        [
          `Found ${summary.matched_count} of ${formatCount(summary.entry_count, "title")}.`,
          ...removeOptionHints(summary.notes),
        ].join(" "),
      );
      await refreshRoom();
    });
  return ui.renderSection(
    "Only from a list",
    h(
      "p.muted",
      pool
        ? `${pool.name}: ${formatCount(pool.item_count, "title")}`
        : "Such as what's on your shelf: a file with one title on each line, or an export.",
    ),
    ui.renderActions(
      ui.renderFileButton("Choose a list", importPool),
      pool && ui.renderButton("Stop using it", () => queueWrite("DELETE", "/pool")),
    ),
    ui.renderError(upload.error),
  );
}

export function openFiltersDialog() {
  const [search, upload] = [new TitleSearch(), new AsyncAction()];
  const isPoll = getView().mode === "poll";
  openDialog(isPoll ? "Settings" : "Filters", (close) => {
    const view = getView();
    const catalogue = isPoll ? null : view.catalogue;
    return [
      h("p.muted", "These change the list for everyone."),
      catalogue && renderCatalogueFilters(catalogue),
      renderVetoes(view, search, catalogue?.genres ?? null),
      catalogue && renderPool(view, upload),
      ui.renderSection(
        "How we choose",
        renderSetting("Aim for", "rule"),
        renderSetting("Length of the list", "k"),
        catalogue && [
          renderSetting("If someone has seen it", "seen"),
          renderSetting("Watchlists", "watchlist"),
        ],
        isPoll && renderSetting("A missing score counts as", "blanks"),
        ui.renderSelect(
          "Something we chose before",
          view.settings.allows_repeats ?? isPoll,
          [
            [true, "Can come up again"],
            [false, "Is left out"],
          ],
          (allows_repeats) => updateSettings({ allows_repeats }),
        ),
      ),
      ui.renderButton("Done", () => close(), { class: "primary" }),
    ];
  });
}
