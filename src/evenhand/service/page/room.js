// The open room: its credentials, its latest view and its writes.

import { fetchJson, hasStatus, isTransient } from "./api.js";
import { closeAllDialogs } from "./dialogs.js";
import { watchVersions } from "./events.js";
import { getErrorMessage } from "./format.js";
import { enqueueRequest, outbox } from "./outbox.js";
import { scheduleRender } from "./renderer.js";
import { readAccess, updateAccess } from "./storage.js";

const RETRY_DELAY_MS = 2000;

/** @param {string} id */
const createRoomState = (id) => ({
  id,
  /** Read once, so that each tab of a host can act for a different member. */
  access: readAccess(id),
  view: /** @type {RoomView | null} */ (null),
  invitation: /** @type {Invitation | null} */ (null),
  error: "",
  isRejected: false,
  isRefreshing: false,
  isStale: false,
});

export let room = createRoomState("");
let subscription = new AbortController();

/** For views that are rendered only while the room has a view. */
export const getView = () => /** @type {RoomView} */ (room.view);

export const isHost = () => Boolean(room.access.host);

/** @param {RoomAccess} changes */
export function saveAccess(changes) {
  Object.assign(room.access, changes);
  updateAccess(room.id, changes);
}

/** @param {boolean} [asHost] @returns {Role} */
function getRole(asHost) {
  const { host, member, invite, managedId } = room.access;
  if (host && (asHost || managedId || !member)) return "host";
  if (member) return "member";
  return invite ? "invite" : "viewer";
}

/** @type {(method: string, path: string, options?: RoomRequestOptions) => ApiRequest} */
export function createRequest(method, path, { asHost, query = [], ...options } = {}) {
  const role = getRole(asHost);
  const { managedId } = room.access;
  return {
    method,
    path: `rooms/${encodeURIComponent(room.id)}${path}`,
    token: room.access[role],
    query: role === "host" && managedId && !asHost ? [...query, ["member", managedId]] : query,
    ...options,
  };
}

/** Sends a request whose result or error the caller shows. @param {Parameters<typeof createRequest>} parameters */
export const fetchRoom = (...parameters) => fetchJson(createRequest(...parameters));

/** @type {(method: string, path: string, body?: object, asHost?: boolean) => void} */
export const queueWrite = (method, path, body, asHost) =>
  enqueueRequest(createRequest(method, path, { body, asHost }));

/**
 * Returns `savedValue`, or the value at `keys` in the body of this member's latest unreflected write.
 * @type {<T>(path: string, keys: Id[], savedValue: T) => T}
 */
export function getLatestValue(path, keys, savedValue) {
  const target = createRequest("PUT", path);
  const value = [...outbox.acknowledged, ...outbox.pending]
    .filter((write) => write.path === target.path && `${write.query}` === `${target.query}`)
    .map(({ body }) =>
      keys.reduce((node, key) => new Map(Object.entries(node ?? {})).get(`${key}`), body),
    )
    .findLast((candidate) => candidate !== undefined);
  return value === undefined ? savedValue : /** @type {typeof savedValue} */ (value);
}

/** Loaders of data beyond the view, which run in each refresh. @type {Set<() => Promise<void>>} */
export const refreshHooks = new Set();

/** @param {typeof room} state */
async function loadRoom(state) {
  const reflected = new Set(outbox.acknowledged);
  if (getRole() === "invite") state.invitation = await fetchRoom("GET", "/invitation");
  else {
    state.view = await fetchRoom("GET", "");
    if (state !== room) return;
    saveAccess({ name: state.view?.name });
    scheduleRender();
    for (const loadData of refreshHooks) await loadData();
  }
  outbox.acknowledged = outbox.acknowledged.filter((write) => !reflected.has(write));
}

/** @param {unknown} error */
function handleLoadError(error) {
  const role = getRole();
  if (hasStatus(error, 403, 404) && role === "host" && room.access.managedId) {
    selectManagedMember(undefined);
  } else if (hasStatus(error, 401)) {
    // The stored token is kept: the server may be running on another database for now.
    const access = { ...room.access, [role]: undefined };
    openRoom(room.id, access);
  } else {
    room.error = getErrorMessage(error);
    if (isTransient(error)) setTimeout(refreshRoom, RETRY_DELAY_MS);
  }
}

/** Reloads the room. Calls that arrive during a reload are coalesced into one more. */
export async function refreshRoom() {
  const state = room;
  state.isStale = true;
  if (state.isRefreshing || state.isRejected || !state.id) return;
  state.isRefreshing = true;
  try {
    while (state.isStale && state === room) {
      state.isStale = false;
      await loadRoom(state);
      state.error = "";
      scheduleRender();
    }
  } catch (error) {
    if (state === room) handleLoadError(error);
  }
  state.isRefreshing = false;
  scheduleRender();
}

/** A hidden tab holds no stream, because a browser allows six connections to a host. */
function subscribeToRoom() {
  subscription.abort();
  subscription = new AbortController();
  if (!room.id || room.isRejected || document.hidden) return;
  refreshRoom();
  if (getRole() === "invite") return;
  watchVersions(createRequest("GET", "/events"), subscription.signal, (version) => {
    if (version !== room.view?.version || room.error) refreshRoom();
  });
}

/** @type {(id: string, access?: RoomAccess) => void} An empty `id` closes the room. */
export function openRoom(id, access = readAccess(id)) {
  closeAllDialogs();
  room = { ...createRoomState(id), access };
  room.isRejected = !access[getRole()];
  subscribeToRoom();
  scheduleRender();
}

/** @param {string | undefined} managedId */
export function selectManagedMember(managedId) {
  saveAccess({ managedId });
  openRoom(room.id, room.access);
}

outbox.onSettled = refreshRoom;
document.addEventListener("visibilitychange", subscribeToRoom);
addEventListener("online", subscribeToRoom);
addEventListener("offline", refreshRoom);
