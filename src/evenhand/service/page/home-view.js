// The start screen: creates, imports and lists rooms.

import { createKey, fetchJson } from "./api.js";
import { AsyncAction } from "./async-action.js";
import * as ui from "./components.js";
import { h } from "./dom.js";
import { sendAsOperator } from "./operator.js";
import { scheduleRender } from "./renderer.js";
import { formatRoute, navigateToTab } from "./routes.js";
import { listRooms, readValue, updateAccess, writeValue } from "./storage.js";

/** Earlier versions kept one group under this key. It is never modified. */
const GROUP_KEY = "evenhand";
const IMPORTED_KEY = "evenhand-imported";
const creation = new AsyncAction();
let creationKey = createKey();
let lacksModel = false;

export async function loadHome() {
  const about = await fetchJson({ method: "GET", path: "about" }).catch(() => null);
  lacksModel = about?.model === null;
  scheduleRender();
}

/** @type {(path: string, body: object, onCreated?: () => void) => Promise<void>} */
const createRoom = (path, body, onCreated) =>
  creation.runAction(async () => {
    /** @type {CreatedRoom} */
    const created = await sendAsOperator((token) =>
      fetchJson({ method: "POST", path, body, token }),
    );
    updateAccess(created.id, { host: created.host_token, invite: created.invite_token });
    creationKey = createKey();
    onCreated?.();
    navigateToTab(created.id, "pick");
  });

/** @type {(mode: string, name: string) => Promise<void>} */
const startRoom = (mode, name) => createRoom("rooms", { mode, name, key: creationKey + mode });

function renderStoredGroup() {
  const text = readValue("localStorage", GROUP_KEY);
  if (text === null || readValue("localStorage", IMPORTED_KEY)) return null;
  const markImported = () => writeValue("localStorage", IMPORTED_KEY, "true");
  const importGroup = () => createRoom("rooms/import", new Blob([text]), markImported);
  return h(
    "section.card.stack",
    h("h2", "Your group is still here"),
    h(
      "p",
      "This browser has a group from before. As a room, everyone can use it on their own phone.",
    ),
    ui.renderActions(
      ui.renderButton("Turn it into a room", importGroup, { class: "primary" }),
      ui.renderButton("Save it to a file", () => ui.downloadFile("evenhand-group.json", text)),
    ),
  );
}

export function renderHome() {
  const rooms = listRooms();
  return [
    h("h1", { tabindex: -1 }, "Pick something you'll all enjoy"),
    h(
      "p.lead",
      "Everyone joins on their own phone. It learns what each of you likes, and remembers whose turn it is.",
    ),
    renderStoredGroup(),
    rooms.length > 0 &&
      h(
        "section.stack",
        h("h2.caption", "Your rooms"),
        rooms.map(({ id, name }) =>
          h("a.card.room-link", { href: formatRoute({ room: id }) }, name),
        ),
      ),
    !lacksModel &&
      ui.renderButton("Start a film night", () => startRoom("ratings", "Film night"), {
        class: "primary large",
      }),
    ui.renderButton("Start a poll", () => startRoom("poll", "Our poll"), {
      class: lacksModel ? "primary large" : "large",
    }),
    h(
      "p.muted",
      "A poll is for anything else: restaurants, games, dates.",
      lacksModel && " This server has no films loaded, so it only does polls.",
    ),
    ui.renderError(creation.error),
    ui.renderFileButton(
      "Open a saved room or group",
      (file) => createRoom("rooms/import", file.slice()),
      { class: "plain" },
    ),
  ];
}
