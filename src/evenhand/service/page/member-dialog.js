// Edits one member.

import { AsyncAction } from "./async-action.js";
import * as ui from "./components.js";
import { confirmAction, openDialog } from "./dialogs.js";
import { h } from "./dom.js";
import { sendAsOperator } from "./operator.js";
import { fetchRoom, getView, isHost, queueWrite, refreshRoom } from "./room.js";
import { openHandoverDialog } from "./share-dialogs.js";
import { readDraft, writeDraft } from "./storage.js";

/** @type {[number, string][]} */
const WEIGHT_OPTIONS = [
  [0, "None"],
  [0.5, "Half"],
  [1, "Normal"],
  [2, "Double"],
  [3, "Triple"],
];

/** @param {number} weight */
export const describeWeight = (weight) =>
  WEIGHT_OPTIONS.find(([value]) => value === weight)?.[1] ?? `${weight} times`;

/** @type {(memberId: string, changes: object) => void} */
export const updateMember = (memberId, changes) =>
  queueWrite("PATCH", `/members/${memberId}`, changes, isHost());

/** @param {Member} initialMember */
export function openMemberDialog(initialMember) {
  const { id } = initialMember;
  const [renaming, linking] = [new AsyncAction(), new AsyncAction()];
  const nameKey = `name-${id}`;
  if (!readDraft(nameKey)) writeDraft(nameKey, initialMember.name);
  /** @type {(body: object, operatorToken?: string) => Promise<void>} */
  const patchMember = (body, operatorToken) =>
    fetchRoom("PATCH", `/members/${id}`, { body, operatorToken, asHost: isHost() }).then(
      refreshRoom,
    );
  /** @param {string | null} user */
  const linkUser = (user) =>
    linking.runAction(() => sendAsOperator((token) => patchMember({ user }, token)));

  openDialog(initialMember.name, (close) => {
    const view = getView();
    const member = view.members.find((candidate) => candidate.id === id) ?? initialMember;
    const renameMember = async () => {
      await patchMember({ name: readDraft(nameKey).trim() });
      await close();
      writeDraft(nameKey, "");
    };
    const removeMember = async () => {
      const message = "This deletes their ratings for good. Past evenings stay as they were.";
      if (!(await confirmAction(`Remove ${member.name}?`, message, "Remove"))) return;
      await close();
      queueWrite("DELETE", `/members/${id}`, undefined, isHost());
    };
    const weightOptions = [
      ...new Map([...WEIGHT_OPTIONS, [member.weight, describeWeight(member.weight)]]),
    ];
    const linkForm = ui.renderForm(
      () => linkUser(readDraft("user").trim()),
      h(
        "div.inline-form",
        ui.renderField("Their user id", h("input", { ...ui.bindDraft("user"), required: true })),
        h("button", "Link"),
      ),
    );
    return [
      ui.renderForm(
        () => renaming.runAction(renameMember),
        h(
          "div.inline-form",
          ui.renderField("Name", h("input", { ...ui.bindDraft(nameKey), required: true })),
          h("button", "Rename"),
        ),
        ui.renderError(renaming.error),
      ),
      isHost() &&
        ui.renderSelect("How much say", member.weight, weightOptions, (weight) =>
          updateMember(id, { weight }),
        ),
      isHost() &&
        member.is_managed &&
        id !== view.me &&
        ui.renderButton("Move to their own phone", () => openHandoverDialog(member)),
      isHost() &&
        view.catalogue &&
        view.mode === "ratings" &&
        h(
          "details",
          h("summary", "This server already knows their taste"),
          member.is_linked ? ui.renderButton("Unlink", () => linkUser(null)) : linkForm,
          ui.renderError(linking.error),
        ),
      ui.renderButton(id === view.me ? "Leave the room" : "Remove from the room", removeMember, {
        class: "danger",
      }),
    ];
  });
}
