// Modal dialogs. Open dialogs share one history entry, so that Back closes the topmost.

import { renderActions, renderButton } from "./components.js";
import { h } from "./dom.js";
import { mountView, unmountView } from "./renderer.js";
import { hideToast, renderToast } from "./toast.js";

/** @type {CloseDialog[]} */
const closeFunctions = [];
/** @type {PromiseWithResolvers<void> | null} */
let pendingTraversal = null;

export const hasOpenDialog = () => closeFunctions.length > 0;

/** Adds or removes the history entry. `history.back` completes asynchronously. */
async function synchronizeHistory() {
  while (pendingTraversal) await pendingTraversal.promise;
  if (hasOpenDialog() === (history.state === "dialog")) return;
  if (hasOpenDialog()) return history.pushState("dialog", "");
  pendingTraversal = Promise.withResolvers();
  history.back();
  await pendingTraversal.promise;
}

if (history.state === "dialog") history.replaceState(null, "");
addEventListener("popstate", () => {
  if (pendingTraversal) pendingTraversal.resolve();
  else closeFunctions.at(-1)?.();
  pendingTraversal = null;
});

export const closeAllDialogs = () => Promise.all([...closeFunctions].map((close) => close()));

/**
 * Opens a modal dialog, and resolves to the argument of `close`.
 * @type {(title: string, renderBody: (close: CloseDialog) => View) => Promise<unknown>}
 */
export function openDialog(title, renderBody) {
  const dialog = document.body.appendChild(document.createElement("dialog"));
  const { promise, resolve } = Promise.withResolvers();
  /** @type {CloseDialog} */
  const close = async (result) => {
    if (!closeFunctions.includes(close)) return;
    closeFunctions.splice(closeFunctions.indexOf(close), 1);
    // Blurring fires `change`, which saves the field that is being edited.
    dialog.querySelector("input:focus")?.closest("input")?.blur();
    dialog.close();
    unmountView(dialog);
    await synchronizeHistory();
    resolve(result);
  };
  hideToast();
  closeFunctions.push(close);
  synchronizeHistory();
  dialog.ariaLabel = title;
  dialog.onclose = () => close();
  mountView(dialog, () => [
    h(
      "div.dialog-head",
      h("h2", { tabindex: -1 }, title),
      h("button.close", { type: "button", "aria-label": "Close", onclick: () => close() }),
    ),
    h("div.dialog-body.stack", renderBody(close)),
    closeFunctions.at(-1) === close && renderToast(),
  ]);
  dialog.showModal();
  return promise;
}

/** @type {(title: string, message: string, label: string) => Promise<unknown>} */
export const confirmAction = (title, message, label) =>
  openDialog(title, (close) => [
    h("p", message),
    renderActions(
      renderButton(label, () => close(true), { class: "danger" }),
      renderButton("Cancel", () => close()),
    ),
  ]);
