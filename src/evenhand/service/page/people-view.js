// The members, and the room's own settings.

import { fetchText } from "./api.js";
import { AsyncAction } from "./async-action.js";
import * as ui from "./components.js";
import { confirmAction } from "./dialogs.js";
import { h } from "./dom.js";
import { formatDate, getLocalDate } from "./format.js";
import { renderMemberForm } from "./join-view.js";
import { describeWeight, openMemberDialog, updateMember } from "./member-dialog.js";
import { createRequest, fetchRoom, getLatestValue, isHost, queueWrite, room } from "./room.js";
import { openDeviceDialog, openInviteDialog } from "./share-dialogs.js";
import { deleteAccess } from "./storage.js";

const roomAction = new AsyncAction();

/** @type {(view: RoomView, member: Member) => VNode} */
function renderMember(view, member) {
  const isAway = getLatestValue(`/members/${member.id}`, ["is_away"], member.is_away);
  const facts = [
    member.id === view.me && "You",
    isAway && "Away",
    member.weight !== 1 && (member.weight ? `${describeWeight(member.weight)} say` : "No say"),
    view.mode === "ratings" && !member.has_tastes && "No ratings yet",
    !isAway && view.winner && (view.waiting_for.includes(member.id) ? "Still to vote" : "Voted"),
  ];
  return h(
    "li.member",
    { key: member.id },
    ui.renderAvatar(view, member),
    h("span", h("strong", member.name), h("small", facts.filter(Boolean).join(" · "))),
    (isHost() || member.id === view.me) &&
      ui.renderActions(
        ui.renderButton("Away", () => updateMember(member.id, { is_away: !isAway }), {
          "aria-pressed": isAway,
          "aria-label": `${member.name} is away`,
        }),
        ui.renderButton("Edit", () => openMemberDialog(member), {
          "aria-label": `Edit ${member.name}`,
        }),
      ),
  );
}

async function exportRoom() {
  const content = await fetchText(createRequest("GET", "/export"));
  ui.downloadFile(`evenhand-room-${getLocalDate()}.json`, content);
}

async function deleteRoom() {
  const message = "Everyone's ratings, votes and past evenings go with it. This can't be undone.";
  if (!(await confirmAction("Delete this room?", message, "Delete for everyone"))) return;
  const { id } = room;
  await fetchRoom("DELETE", "", { asHost: true });
  deleteAccess(id);
  location.hash = "";
}

/** @param {RoomView} view */
function renderRoomSettings(view) {
  /** @param {object} changes */
  const updateRoom = (changes) => queueWrite("PATCH", "", changes, true);
  return h(
    "section.card.stack",
    h("h3", "This room"),
    isHost() && [
      ui.renderField(
        "Room name",
        h("input", {
          savedValue: view.name,
          onchange: ({ target }) => updateRoom({ name: target.value }),
        }),
      ),
      (view.catalogue || view.mode === "ratings") &&
        ui.renderSelect(
          "We're choosing",
          view.mode,
          [
            ["ratings", "Films"],
            ["poll", "From our own options"],
          ],
          (mode) => updateRoom({ mode }),
        ),
    ],
    h("p.muted", `It's kept until ${formatDate(view.expires)}. Using it moves that date on.`),
    view.role !== "viewer" &&
      ui.renderActions(
        ui.renderButton("Use another device", openDeviceDialog),
        ui.renderButton("Save to a file", () => roomAction.runAction(exportRoom)),
        isHost() &&
          ui.renderButton("Delete the room", () => roomAction.runAction(deleteRoom), {
            class: "danger",
          }),
      ),
    ui.renderError(roomAction.error),
  );
}

/** @param {RoomView} view */
export const renderPeople = (view) => [
  h("h2", { tabindex: -1 }, "Who's in"),
  h(
    "div.columns",
    h(
      "div.stack",
      h(
        "section.card.stack",
        h(
          "ul.rows.members",
          view.members.map((member) => renderMember(view, member)),
        ),
        view.role !== "viewer" &&
          ui.renderButton("Invite friends", openInviteDialog, { class: "primary" }),
      ),
      isHost() &&
        h(
          "section.card.stack",
          h("h3", "Someone without a phone?"),
          h("p.muted", "Add them here, and answer for them on this device."),
          renderMemberForm(),
        ),
    ),
    renderRoomSettings(view),
  ),
];
