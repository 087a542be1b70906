// Requests that need the operator's token, on a server that has one.

import { hasStatus } from "./api.js";
import { bindDraft, renderError, renderField, renderForm } from "./components.js";
import { openDialog } from "./dialogs.js";
import { h } from "./dom.js";
import { readDraft } from "./storage.js";

const TOKEN_KEY = "operator-token";

/** @param {boolean} wasRejected */
const promptForToken = (wasRejected) =>
  openDialog("This needs the server's key", (close) =>
    renderForm(
      () => close(true),
      h("p", "Whoever runs this server has it. To join a room, you only need a friend's link."),
      renderField(
        "Access token",
        h("input", {
          ...bindDraft(TOKEN_KEY),
          type: "password",
          pattern: "[ -~]+",
          required: true,
        }),
      ),
      renderError(wasRejected ? "That token wasn't accepted." : ""),
      h("button.primary", "Continue"),
    ),
  );

/** @type {<T>(send: (token: string) => Promise<T>) => Promise<T>} Prompts after 401 or 403. */
export async function sendAsOperator(send) {
  for (;;) {
    const token = readDraft(TOKEN_KEY).replace(/[^!-~]/g, "");
    try {
      return await send(token);
    } catch (error) {
      if (!hasStatus(error, 401, 403)) throw error;
      if (!(await promptForToken(token !== ""))) throw new Error("That needs the server's key.");
    }
  }
}
