// Server-sent events, read with `fetch` so that the token stays in a header.

import { startRequest, waitMilliseconds } from "./api.js";

const IDLE_TIMEOUT_MS = 45_000;
const RECONNECT_DELAY_MS = 2000;

/** @type {(request: ApiRequest, signal: AbortSignal, onVersion: (version: number) => void) => Promise<void>} */
async function readStream(request, signal, onVersion) {
  const idle = new AbortController();
  const startTimer = () => setTimeout(() => idle.abort(), IDLE_TIMEOUT_MS);
  let timer = startTimer();
  const response = await startRequest({
    ...request,
    signal: AbortSignal.any([signal, idle.signal]),
  });
  if (!response.ok || !response.body) return;
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
  let partialLine = "";
  for (let chunk = await reader.read(); !chunk.done; chunk = await reader.read()) {
    clearTimeout(timer);
    timer = startTimer();
    const lines = (partialLine + chunk.value).split("\n");
    partialLine = lines.pop() ?? "";
    for (const line of lines)
      if (line.startsWith("data:")) onVersion(JSON.parse(line.slice(5)).version);
  }
}

/**
 * Calls `onChange` with each version, and with null when the stream ends. Reconnects until `signal` aborts.
 * @type {(request: ApiRequest, signal: AbortSignal, onChange: (version: number | null) => void) => Promise<void>}
 */
export async function watchVersions(request, signal, onChange) {
  while (!signal.aborted) {
    await readStream(request, signal, onChange).catch(() => {});
    if (!signal.aborted) onChange(null);
    await waitMilliseconds(RECONNECT_DELAY_MS);
  }
}
