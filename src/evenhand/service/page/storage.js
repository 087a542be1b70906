// Room tokens and drafts. If the browser blocks storage, they last until the page is reloaded.

const ACCESS_PREFIX = "evenhand-room:";
/** @typedef {"localStorage" | "sessionStorage"} StorageName */
/** @type {Map<string, string | null>} */
const unsavedValues = new Map();

/** @type {(storage: StorageName, key: string) => string | null} */
export function readValue(storage, key) {
  try {
    return unsavedValues.get(key) ?? window[storage].getItem(key);
  } catch {
    return null;
  }
}

/** @type {(storage: StorageName, key: string, value: string) => void} */
export function writeValue(storage, key, value) {
  try {
    window[storage].setItem(key, value);
    unsavedValues.delete(key);
  } catch {
    unsavedValues.set(key, value);
  }
}

/** @type {(roomId: string) => RoomAccess} */
export const readAccess = (roomId) =>
  JSON.parse(readValue("localStorage", ACCESS_PREFIX + roomId) ?? "{}");

/** @type {(roomId: string, changes: RoomAccess) => void} */
export function updateAccess(roomId, changes) {
  const access = { version: 1, ...readAccess(roomId), ...changes };
  writeValue("localStorage", ACCESS_PREFIX + roomId, JSON.stringify(access));
}

/** @param {string} roomId */
export const deleteAccess = (roomId) => writeValue("localStorage", ACCESS_PREFIX + roomId, "{}");

export function listRooms() {
  try {
    return Object.keys(localStorage)
      .filter((key) => key.startsWith(ACCESS_PREFIX))
      .map((key) => key.slice(ACCESS_PREFIX.length))
      .map((id) => ({ id, name: readAccess(id).name }))
      .filter(({ name }) => name);
  } catch {
    return [];
  }
}

/** @param {string} key */
export const readDraft = (key) => readValue("sessionStorage", `evenhand-draft:${key}`) ?? "";

/** @type {(key: string, text: string) => void} */
export const writeDraft = (key, text) =>
  writeValue("sessionStorage", `evenhand-draft:${key}`, text);
