// Links and text to send to others, or to one's own other device.

import { fetchJson, hasStatus } from "./api.js";
import { AsyncAction } from "./async-action.js";
import * as ui from "./components.js";
import { confirmAction, openDialog } from "./dialogs.js";
import { h } from "./dom.js";
import { createRequest, fetchRoom, getView, isHost, room, saveAccess } from "./room.js";
import { formatLink } from "./routes.js";
import { showToast } from "./toast.js";

const LOOPBACK_PATTERN = /^(localhost|127\.[\d.]+|\[::1\])$/;
const LOOPBACK_NOTE =
  "This address only works on this computer. For phones, start with “evenhand room” and use the link that it prints.";

/** @type {(role: "invite" | "viewer", revoke?: boolean) => Promise<string>} Reuses a valid token. */
async function getSharedToken(role, revoke = false) {
  const key = role === "invite" ? "invite" : "shareToken";
  const storedToken = room.access[key];
  try {
    if (storedToken && !revoke) {
      await fetchJson(createRequest("GET", "/invitation", { token: storedToken, asHost: true }));
      return storedToken;
    }
  } catch (error) {
    if (!hasStatus(error, 401)) throw error;
  }
  const { token } = await fetchRoom("POST", "/tokens", {
    body: { role, revoke },
    asHost: isHost(),
  });
  saveAccess({ [key]: token });
  return token;
}

/** @type {(label: string, text: string, rowCount: number) => View} */
function renderCopyable(label, text, rowCount) {
  const id = `copyable-${rowCount}`;
  // `navigator.clipboard` is unavailable over plain HTTP, which a home network uses.
  const copyText = () => {
    /** @type {HTMLTextAreaElement} */ (document.getElementById(id)).select();
    showToast(document.execCommand("copy") ? "Copied." : "It's selected. Copy it by hand.");
  };
  return [
    ui.renderField(
      label,
      h("textarea.copyable", { id, readonly: true, rows: rowCount, value: text }),
    ),
    ui.renderActions(
      ui.renderButton(`Copy ${label.toLowerCase()}`, copyText, { class: "primary" }),
      "share" in navigator &&
        ui.renderButton("Send…", () => navigator.share({ text }).catch(() => {})),
    ),
  ];
}

/**
 * @typedef {object} LinkDialog
 * @property {string} title
 * @property {string} description
 * @property {(revoke: boolean) => Promise<Record<string, string>>} getParameters
 * @property {boolean} [isRenewable]
 * @property {() => View} [renderIntroduction] Replaces the QR code.
 */

/** @param {LinkDialog} options */
function openLinkDialog({ title, description, getParameters, isRenewable, renderIntroduction }) {
  const loading = new AsyncAction();
  let [link, image] = ["", ""];
  /** @param {boolean} revoke */
  const loadLink = (revoke) =>
    loading.runAction(async () => {
      link = formatLink({ room: room.id, ...(await getParameters(revoke)) });
      image = "";
      if (!renderIntroduction)
        ({ image } = await fetchRoom("POST", "/qr-code", { body: { text: link } }));
    });
  const renewLink = async () => {
    const message = "Earlier links will stop working. Everyone who has joined stays in.";
    if (await confirmAction("Make a new link?", message, "Make a new link")) loadLink(true);
  };
  loadLink(false);
  return openDialog(title, () => [
    renderIntroduction?.(),
    h("p", description),
    !renderIntroduction &&
      h("div.qr-code", image !== "" && h("img", { src: image, alt: "QR code of the link" })),
    link !== "" && renderCopyable("Link", link, 3),
    LOOPBACK_PATTERN.test(location.hostname) && h("p.note", LOOPBACK_NOTE),
    ui.renderError(loading.error),
    loading.error !== "" && ui.renderButton("Try again", () => loadLink(false)),
    isRenewable && isHost() && ui.renderButton("Make a new link", renewLink, { class: "plain" }),
  ]);
}

export const openInviteDialog = () =>
  openLinkDialog({
    title: "Invite friends",
    description: "They point their camera at this, or open the link. No account needed.",
    getParameters: async (revoke) => ({ token: await getSharedToken("invite", revoke) }),
    isRenewable: true,
  });

export const openResultDialog = () =>
  openLinkDialog({
    title: "Share the result",
    description: "Or send a link. Anyone who has it can look at the room, but can't change it.",
    getParameters: async (revoke) => ({ token: await getSharedToken("viewer", revoke) }),
    isRenewable: true,
    renderIntroduction: () => renderCopyable("Text", getView().share_text, 5),
  });

export const openDeviceDialog = () =>
  openLinkDialog({
    title: "Use another device",
    description:
      "Open this on your other device, or save it in case you lose this one. Keep it to yourself: whoever has it gets in as you.",
    getParameters: async () => {
      const isHostSeat = isHost() && getView().role === "host";
      const { token } = await fetchRoom("POST", "/tokens", {
        body: { role: isHostSeat ? "host" : "member" },
      });
      return { token, ...(isHostSeat && room.access.managedId && { as: room.access.managedId }) };
    },
  });

/** @param {Member} member */
export const openHandoverDialog = ({ id, name }) =>
  openLinkDialog({
    title: `A link for ${name}`,
    description: `With this, ${name} carries on from their own phone. From then on, only they see their ratings.`,
    getParameters: () =>
      fetchRoom("POST", "/tokens", {
        body: { role: "member" },
        asHost: true,
        query: [["member", id]],
      }),
  });
