// A transient message, with an optional undo action.

import { h } from "./dom.js";
import { scheduleRender } from "./renderer.js";

const DURATION_MS = 10_000;
/** @type {{ message: string, undo?: () => unknown } | null} */
let toast = null;
let timer = 0;

export function hideToast() {
  toast = null;
  scheduleRender();
}

/** @type {(message: string, undo?: () => unknown) => void} */
export function showToast(message, undo) {
  toast = { message, undo };
  clearTimeout(timer);
  timer = setTimeout(hideToast, DURATION_MS);
  scheduleRender();
}

export function renderToast() {
  const undo = toast?.undo;
  const runUndo = () => {
    hideToast();
    undo?.();
  };
  return h(
    "div.toast",
    { role: "status" },
    toast && [
      h("p", toast.message),
      undo && h("button", { type: "button", onclick: runUndo }, "Undo"),
      h("button.close", { type: "button", "aria-label": "Dismiss", onclick: hideToast }),
    ],
  );
}
