// Renders the page and its open dialogs, and preserves keyboard focus.

import { patchChildren } from "./dom.js";

/** @type {Map<Element, () => View>} */
const mountedViews = new Map();
let isScheduled = false;

/** If rendering removes the focused control, focus moves to the nearest heading. */
function renderViews() {
  isScheduled = false;
  const focused = document.activeElement;
  const ancestors = [];
  for (let node = focused; node; node = node.parentElement) ancestors.push(node);
  for (const [root, render] of mountedViews) patchChildren(root, render());
  if (focused === document.body || document.activeElement !== document.body) return;
  const target = ancestors
    .filter((node) => node.isConnected)
    .map((node) => (node === focused ? node : node.querySelector("[tabindex='-1']")))
    .find(Boolean);
  if (target instanceof HTMLElement) target.focus({ preventScroll: true });
}

export function scheduleRender() {
  if (!isScheduled) queueMicrotask(renderViews);
  isScheduled = true;
}

/** @type {(root: Element, render: () => View) => void} */
export function mountView(root, render) {
  mountedViews.set(root, render);
  renderViews();
}

/** @param {Element} root */
export function unmountView(root) {
  mountedViews.delete(root);
  root.remove();
  scheduleRender();
}
