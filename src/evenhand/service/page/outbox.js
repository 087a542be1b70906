// Idempotent writes, sent in order and retried until the server acknowledges them.

import { fetchText, isTransient, waitMilliseconds } from "./api.js";
import { getErrorMessage } from "./format.js";
import { scheduleRender } from "./renderer.js";
import { readValue, writeValue } from "./storage.js";
import { showToast } from "./toast.js";

const STORAGE_KEY = "evenhand-outbox";
const RETRY_DELAY_MS = 1000;

/** `acknowledged` holds the writes that the current view does not reflect yet. */
export const outbox = {
  /** @type {ApiRequest[]} */
  pending: JSON.parse(readValue("sessionStorage", STORAGE_KEY) ?? "[]"),
  /** @type {ApiRequest[]} */
  acknowledged: [],
  isRetrying: false,
  onSettled: () => {},
};
let isDraining = false;

function savePending() {
  writeValue("sessionStorage", STORAGE_KEY, JSON.stringify(outbox.pending));
  scheduleRender();
}

export async function drainOutbox() {
  if (isDraining) return;
  isDraining = true;
  while (outbox.pending.length) {
    try {
      await fetchText(outbox.pending[0]);
      outbox.acknowledged.push(outbox.pending[0]);
    } catch (error) {
      if (isTransient(error)) {
        outbox.isRetrying = true;
        scheduleRender();
        await waitMilliseconds(RETRY_DELAY_MS);
        continue;
      }
      showToast(`That wasn't saved. ${getErrorMessage(error)}`);
    }
    outbox.isRetrying = false;
    outbox.pending.shift();
    savePending();
    outbox.onSettled();
  }
  isDraining = false;
}

/** @param {ApiRequest} request */
export function enqueueRequest(request) {
  outbox.pending.push(request);
  savePending();
  drainOutbox();
}
