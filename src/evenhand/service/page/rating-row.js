// A title with this member's rating, as stars or, on a model of plays, as a like button.

import { renderButton } from "./components.js";
import { h } from "./dom.js";
import { getLatestValue, getView, queueWrite } from "./room.js";
import { showToast } from "./toast.js";

const STAR_COUNT = 5;
const DEFAULT_SCALE = { kind: "ratings", low: 1, high: 5, liked: 4 };

/** @param {RatingScale} scale A scale of 0.5–5 or 1–10 has stars at multiples of `high` / 5. */
function getStarValues({ low, high }) {
  const step =
    low >= 0 && low <= high / STAR_COUNT ? high / STAR_COUNT : (high - low) / (STAR_COUNT - 1);
  return Array.from({ length: STAR_COUNT }, (_, index) => high - step * (STAR_COUNT - 1 - index));
}

/** @type {(scale: RatingScale, rating: number | null, onRate: (rating: number) => void) => View} */
function renderStars(scale, rating, onRate) {
  const values = getStarValues(scale);
  return values.map((value, index) => {
    const fill = rating === null ? 0 : 1 + (rating - value) / (values[1] - values[0]);
    return renderButton(null, () => onRate(value), {
      class: "star",
      "aria-label": `${index + 1} of ${STAR_COUNT} stars`,
      "aria-pressed": fill > 0 && fill <= 1,
      "--fill": `${100 * Math.min(Math.max(fill, 0), 1)}%`,
    });
  });
}

/** @type {(item: Item, savedRating: number | null) => VNode} */
export function renderRatingControl({ id, title }, savedRating) {
  const scale = getView().catalogue?.scale ?? DEFAULT_SCALE;
  const rating = getLatestValue("/ratings", ["ratings", id], savedRating);
  /** @param {number | null} value */
  const sendRating = (value) => queueWrite("PUT", "/ratings", { ratings: { [id]: value } });
  const removeRating = () => {
    sendRating(null);
    showToast(`Removed your rating of ${title}.`, () => sendRating(rating));
  };
  return h(
    "div.stars",
    { role: "group", "aria-label": `Your rating of ${title}` },
    scale.kind === "plays"
      ? renderButton("Like", () => sendRating(rating ?? Math.max(scale.liked, 1)), {
          "aria-pressed": rating !== null,
        })
      : renderStars(scale, rating, sendRating),
    rating !== null &&
      renderButton(null, removeRating, {
        class: "close",
        "aria-label": `Remove your rating of ${title}`,
      }),
  );
}

/** @type {(item: Item, savedRating: number | null) => VNode} */
export const renderRatingRow = (item, savedRating) =>
  h(
    "li.rating-row",
    { key: item.id },
    h("span", item.title),
    renderRatingControl(item, savedRating),
  );
