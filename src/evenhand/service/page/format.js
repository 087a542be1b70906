// Formats numbers, dates and lists for display.

/** @type {(count: number, singular: string, plural?: string) => string} */
export const formatCount = (count, singular, plural = `${singular}s`) =>
  `${count.toLocaleString("en")} ${count === 1 ? singular : plural}`;

/** @param {string[]} names */
export const formatList = (names) => new Intl.ListFormat("en-GB").format(names);

/** @param {string} text */
export const capitalizeWords = (text) =>
  text.replace(/(?<=^|[ -])\p{L}/gu, (letter) => letter.toUpperCase());

/** @param {number} probability Never rounded to 0% or 100%. */
export function formatProbability(probability) {
  if (probability < 0.005) return "<1%";
  return probability >= 0.995 ? ">99%" : `${Math.round(probability * 100)}%`;
}

/** @param {string} isoDate */
export const formatDate = (isoDate) =>
  new Date(`${isoDate.slice(0, 10)}T12:00`).toLocaleDateString("en-GB", { dateStyle: "medium" });

/** Returns the ISO date in the browser's time zone, which may differ from the server's. */
export const getLocalDate = () =>
  new Date(Date.now() - new Date().getTimezoneOffset() * 60_000).toISOString().slice(0, 10);

/** @param {unknown} error */
export const getErrorMessage = (error) => (error instanceof Error ? error.message : String(error));

/** @type {(view: RoomView, memberId: string | null) => string} A null `memberId` is the host. */
export const getMemberName = (view, memberId) =>
  view.members.find(({ id }) => id === memberId)?.name ?? "the host";

/** @type {(view: RoomView, memberIds: string[]) => string} */
export const formatMembers = (view, memberIds) =>
  formatList([
    ...memberIds.filter((id) => id === view.me).map(() => "you"),
    ...memberIds.filter((id) => id !== view.me).map((id) => getMemberName(view, id)),
  ]);

/** @param {string[]} notes Removes each sentence that names a command-line option. */
export const removeOptionHints = (notes) =>
  notes
    .map((note) =>
      note
        .split(/(?<=\.) /)
        .filter((sentence) => !/(^| )--[a-z]/.test(sentence))
        .join(" "),
    )
    .filter(Boolean);
