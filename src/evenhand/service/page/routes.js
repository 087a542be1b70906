// Addresses. Everything is in the URL fragment, which a browser never sends to a server.

/** @typedef {"pick" | "tastes" | "people" | "history"} TabName */

export const getRoute = () => new URLSearchParams(location.hash.slice(1));

/** @param {Record<string, string>} parameters */
export const formatRoute = (parameters) => `#${new URLSearchParams(parameters)}`;

/** @param {Record<string, string>} parameters */
export const formatLink = (parameters) =>
  location.origin + location.pathname + formatRoute(parameters);

/** @type {(room: string, tab: TabName) => void} */
export function navigateToTab(room, tab) {
  location.hash = formatRoute({ room, tab });
}
