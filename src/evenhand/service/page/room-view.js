// The frame of a room: header, tabs and connection status.

import { renderButton, renderSelect } from "./components.js";
import { h } from "./dom.js";
import { getMemberName } from "./format.js";
import { renderHistory } from "./history-view.js";
import { renderHostIdentity } from "./join-view.js";
import { outbox } from "./outbox.js";
import { renderPeople } from "./people-view.js";
import { isHost, room, selectManagedMember } from "./room.js";
import { formatRoute, getRoute } from "./routes.js";
import { openInviteDialog } from "./share-dialogs.js";
import { renderShortlist } from "./shortlist-view.js";
import { renderTastes } from "./tastes-view.js";

/** @param {RoomView} view */
function listTabs(view) {
  const canRate = view.me !== null && view.mode === "ratings" && view.catalogue !== null;
  return [
    { tab: "pick", label: view.mode === "poll" ? "Vote" : "Shortlist", render: renderShortlist },
    ...(canRate ? [{ tab: "tastes", label: "My taste", render: renderTastes }] : []),
    { tab: "people", label: "People", render: renderPeople },
    { tab: "history", label: "History", render: renderHistory },
  ];
}

/** @param {RoomView} view */
function renderMemberSwitch(view) {
  const members = view.members.filter((member) => member.is_managed);
  /** @type {[string | undefined, string][]} */
  const options = members.map(({ id, name }) => [id, name]);
  if (room.access.member) options.unshift([undefined, "Myself"]);
  if (!isHost() || !view.me || options.length < 2) return null;
  return h(
    "div.member-switch",
    renderSelect("Answering for", room.access.managedId, options, selectManagedMember),
  );
}

/** @param {RoomView} view */
export function renderRoom(view) {
  const tabs = listTabs(view);
  const current = tabs.find(({ tab }) => tab === getRoute().get("tab")) ?? tabs[0];
  const isViewer = view.role === "viewer";
  const subtitle = [
    view.me && getMemberName(view, view.me),
    isHost() && "Host",
    isViewer && "Just looking",
  ];
  const links = tabs.map(({ tab, label }) =>
    h(
      "a",
      {
        key: tab,
        href: formatRoute({ room: view.id, tab }),
        "aria-current": tab === current.tab ? "page" : null,
      },
      label,
    ),
  );
  return [
    h(
      "header.room-header",
      h("a.brand", { href: "#" }, h("img", { src: "page/logo.svg", alt: "All your rooms" })),
      h("div.room-title", h("h1", view.name), h("p.muted", subtitle.filter(Boolean).join(" · "))),
      h("nav.tabs", { "aria-label": "Room" }, links),
      !isViewer && renderButton("Invite", openInviteDialog),
    ),
    h(
      "div.connection",
      { role: "status" },
      (room.error || outbox.isRetrying) &&
        h(
          "p",
          "Can't reach the room. Trying again…",
          outbox.pending.length > 0 && " Your answers will be sent when it's back.",
        ),
    ),
    h(
      "main.room.stack",
      renderMemberSwitch(view),
      isHost() && !view.me && current.tab === "pick" && renderHostIdentity(view),
      h("div.stack", { key: current.tab, class: `tab-${current.tab}` }, current.render(view)),
    ),
  ];
}
