// Adds a member: a guest who has an invitation, the host, or someone whom the host enters.

import { createKey } from "./api.js";
import { AsyncAction } from "./async-action.js";
import * as ui from "./components.js";
import { h } from "./dom.js";
import { formatCount } from "./format.js";
import {
  fetchRoom,
  isHost,
  openRoom,
  refreshRoom,
  room,
  saveAccess,
  selectManagedMember,
} from "./room.js";
import { navigateToTab } from "./routes.js";
import { readDraft, writeDraft } from "./storage.js";

const joining = new AsyncAction();

/** @typedef {(member: { id: string, token: string }) => void} MemberCallback */

/** @type {(label: string, submitLabel: string, onCreated: MemberCallback) => VNode} */
function renderNameForm(label, submitLabel, onCreated) {
  const addMember = async () => {
    // The key is reused until a response arrives, so a retry returns the same member.
    const key = readDraft("member-key") || createKey();
    writeDraft("member-key", key);
    const body = { name: readDraft("name").trim(), key };
    const member = await fetchRoom("POST", "/members", { body, asHost: isHost() });
    for (const draftKey of ["name", "member-key"]) writeDraft(draftKey, "");
    onCreated(member);
  };
  return ui.renderForm(
    () => joining.runAction(addMember),
    h(
      "div.inline-form",
      ui.renderField(
        label,
        h("input", { ...ui.bindDraft("name"), required: true, autocapitalize: "words" }),
      ),
      h("button.primary", submitLabel),
    ),
    ui.renderError(joining.error),
  );
}

/** @param {Invitation} invitation */
export const renderInvitation = ({ name, member_count }) => [
  h("p.caption", "You're invited to"),
  h("h1", { tabindex: -1 }, name),
  h(
    "p.lead",
    member_count > 0 && `${formatCount(member_count, "person is", "people are")} in already. `,
    "All you need is a name.",
  ),
  renderNameForm("Your name", "Join", ({ token }) => {
    saveAccess({ member: token });
    openRoom(room.id, room.access);
    navigateToTab(room.id, "tastes");
  }),
  h(
    "p.muted",
    "Joined before on another device? Open People there, and tap “Use another device”. If you lost it, ask the host to remove you, and join with the same name.",
  ),
];

/** @param {RoomView} view */
export function renderHostIdentity(view) {
  const managedMembers = view.members.filter((member) => member.is_managed);
  return h(
    "section.card.stack.identity",
    h(
      "h2",
      { tabindex: -1 },
      managedMembers.length ? "Which one is you?" : "First, what's your name?",
    ),
    managedMembers.length > 0 &&
      ui.renderActions(
        managedMembers.map(({ id, name }) => ui.renderButton(name, () => selectManagedMember(id))),
      ),
    renderNameForm("Your name", "Join", ({ id }) => {
      selectManagedMember(id);
      navigateToTab(room.id, "tastes");
    }),
  );
}

export const renderMemberForm = () => renderNameForm("Their name", "Add", refreshRoom);
