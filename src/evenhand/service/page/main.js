// Chooses the screen for the address, and exchanges a link's token for stored access.

import { fetchJson, hasStatus } from "./api.js";
import { AsyncAction } from "./async-action.js";
import { renderButton, renderError } from "./components.js";
import { hasOpenDialog } from "./dialogs.js";
import { h } from "./dom.js";
import { loadHome, renderHome } from "./home-view.js";
import { renderInvitation } from "./join-view.js";
import { drainOutbox } from "./outbox.js";
import { mountView, scheduleRender } from "./renderer.js";
import { openRoom, refreshRoom, room } from "./room.js";
import { renderRoom } from "./room-view.js";
import { formatRoute, getRoute } from "./routes.js";
import { deleteAccess, readAccess, updateAccess } from "./storage.js";
import { renderToast } from "./toast.js";

const linkAction = new AsyncAction();

/** @type {(roomId: string, token: string, managedId: string | null) => Promise<void>} */
async function redeemLink(roomId, token, managedId) {
  try {
    const path = `rooms/${encodeURIComponent(roomId)}`;
    /** @type {Invitation} */
    const { role, name } = await fetchJson({ method: "GET", path: `${path}/invitation`, token });
    // The host may have a copy of a member's link, so this device gets a token of its own.
    const issued =
      role === "member"
        ? await fetchJson({ method: "POST", path: `${path}/tokens`, token, body: { role } })
        : { token };
    updateAccess(roomId, { name, [role]: issued.token });
    if (managedId || role === "member") updateAccess(roomId, { managedId: managedId ?? undefined });
  } catch (error) {
    if (!hasStatus(error, 401)) throw error;
  }
  // Otherwise, copying the address would give away the token.
  history.replaceState(null, "", formatRoute({ room: roomId }));
  openRoom(roomId);
}

function handleRoute() {
  const route = getRoute();
  const roomId = route.get("room") ?? "";
  const token = route.get("token") ?? route.get("invite") ?? route.get("host");
  linkAction.error = "";
  if (token) linkAction.runAction(() => redeemLink(roomId, token, route.get("as")));
  else if (roomId === room.id) refreshRoom();
  else openRoom(roomId);
  if (!roomId) loadHome();
  scrollTo(0, 0);
  scheduleRender();
}

function forgetRoom() {
  deleteAccess(room.id);
  location.hash = "";
}

const renderRejection = () => [
  h("h1", { tabindex: -1 }, "This link doesn't open a room"),
  h(
    "p",
    "The invitation may have been renewed, or you were removed, or the room was deleted or has expired. Ask a friend in the room to tap Invite and send you a new link.",
  ),
  readAccess(room.id).name && renderButton("Forget this room", forgetRoom),
];

function renderEntryScreen() {
  const error = linkAction.error || room.error;
  if (!linkAction.isPending && !linkAction.error) {
    if (!room.id) return renderHome();
    if (room.isRejected) return renderRejection();
    if (room.invitation) return renderInvitation(room.invitation);
  }
  return [
    h("h1", { tabindex: -1 }, error ? "Can't open the room" : "Opening the room…"),
    renderError(error),
    error !== "" && renderButton("Try again", handleRoute),
  ];
}

function renderPage() {
  document.title = room.view ? `${room.view.name} · evenhand` : "evenhand";
  const brand = h(
    "a.brand",
    { href: "#" },
    h("img", { src: "page/logo.svg", alt: "" }),
    "evenhand",
  );
  return [
    room.view && !linkAction.error
      ? renderRoom(room.view)
      : h("main.entry.stack", brand, renderEntryScreen()),
    !hasOpenDialog() && renderToast(),
  ];
}

addEventListener("hashchange", handleRoute);
handleRoute();
drainOutbox();
mountView(/** @type {HTMLElement} */ (document.getElementById("app")), renderPage);
