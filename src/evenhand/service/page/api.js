// The HTTP client.

const TIMEOUT_MS = 10_000;
const UPLOAD_TIMEOUT_MS = 60_000;

export class ApiError extends Error {
  /** @param {string} message @param {number} status 0 if there was no response. */
  constructor(message, status) {
    super(message);
    this.status = status;
  }
}

/** @type {(error: unknown, ...statuses: number[]) => boolean} */
export const hasStatus = (error, ...statuses) =>
  error instanceof ApiError && statuses.includes(error.status);

/** @param {unknown} error */
export const isTransient = (error) => hasStatus(error, 0, 408, 429, 502, 503, 504);

/** @param {number} milliseconds */
export const waitMilliseconds = (milliseconds) =>
  new Promise((resolve) => setTimeout(resolve, milliseconds));

/** Returns an idempotency key. `crypto.randomUUID` is unavailable over plain HTTP. */
export const createKey = () => crypto.getRandomValues(new BigUint64Array(2)).join("-");

/** @param {ApiRequest} request A Blob body is sent as it is, and any other body as JSON. */
export function startRequest({ method, path, token, operatorToken, query, body, signal }) {
  const headers = new Headers();
  if (token) headers.set("Authorization", `Bearer ${token}`);
  if (operatorToken) headers.set("X-Operator-Token", operatorToken);
  const isFile = body instanceof File;
  if (body) headers.set("Content-Type", isFile ? "application/octet-stream" : "application/json");
  const content = body instanceof Blob ? body : JSON.stringify(body);
  const url = `v1/${path}${query?.length ? `?${new URLSearchParams(query)}` : ""}`;
  return fetch(url, { method, headers, body: content, signal, cache: "no-store" });
}

/** @param {ApiRequest} request */
export async function fetchText(request) {
  const signal = AbortSignal.timeout(request.body instanceof Blob ? UPLOAD_TIMEOUT_MS : TIMEOUT_MS);
  try {
    const response = await startRequest({ ...request, signal });
    if (response.ok) return await response.text();
    const error = await response.json().catch(() => null);
    throw new ApiError(error?.detail ?? "Something went wrong on the server.", response.status);
  } catch (error) {
    if (error instanceof ApiError) throw error;
    throw new ApiError("The server isn't answering. Check your connection and try again.", 0);
  }
}

/** @param {ApiRequest} request An `id` outside the safe integer range is parsed as a string. */
export const fetchJson = async (request) =>
  JSON.parse(await fetchText(request), (key, value, context = { source: "" }) =>
    key === "id" && typeof value === "number" && Math.abs(value) > Number.MAX_SAFE_INTEGER
      ? context.source
      : value,
  );
