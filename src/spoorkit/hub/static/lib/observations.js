// Saving and undoing reviews, and the pieces that show one observation.

import { loadProject, picture } from "./api.js";
import { h } from "./dom.js";
import { mutate } from "./mutation.js";

export { undoLastChange as undo } from "./undo.js";
export const SEXES = [["", "–"], "female", "male"];

/** The `undo` option of `mutate` for a request that makes a review. Undoing it returns `where`. */
export const undoReview = (where) => async (saved) => {
  await mutate("POST /api/reviews/{review_id}/undo", { params: { review_id: saved.review } });
  return where;
};

/** Save a review. `where` comes back from `undo`, to return to the same place. `redraw` is `refresh` of `mutate`. */
export function save(edits, where, redraw) {
  const refresh = () => Promise.all([edits.some((edit) => typeof edit.label === "string") && loadProject(), redraw?.()]);
  return mutate("POST /api/reviews", { body: edits, undo: undoReview(where), refresh });
}

export const nameOf = (seen) => (seen.kind === "unknown" && seen.label !== "unknown" ? `${seen.label}?` : seen.label);
export const scoreOf = (seen) => seen.score?.toFixed(2) ?? "";
export const statusOf = (seen) => h(`span.status.${seen.status}`, seen.status);
export const eventLink = (seen) => `#/review/${seen.event}`;

export function placeBox(element, [left, top, width, height]) {
  for (const [side, share] of Object.entries({ left, top, width, height })) element.style[side] = `${100 * share}%`;
  element.classList.toggle("point", !width && !height);
  element.classList.toggle("high", top < 0.05);
  return element;
}

export function thumbnail(seen) {
  const onerror = ({ target }) => target.remove();
  const media = seen.media ?? seen.first_media;
  return media && h("img", { src: picture(media, "thumb", seen.frame), alt: "", loading: "lazy", onerror });
}

/** Just the animal, where it has a box. */
export function portrait(seen) {
  const media = seen.media ?? seen.first_media;
  const canvas = h("canvas.portrait", { role: "img", "aria-label": seen.individual ?? seen.label });
  const [x, y, width, height] = seen.box?.[2] ? seen.box : [0, 0, 1, 1];
  const onload = ({ target }) => {
    const [left, top] = [Math.max(0, x - width / 10), Math.max(0, y - height / 10)];
    const [right, bottom] = [Math.min(1, x + 1.1 * width), Math.min(1, y + 1.1 * height)];
    [canvas.width, canvas.height] = [(right - left) * target.width, (bottom - top) * target.height];
    canvas.getContext("2d").drawImage(target, -left * target.width, -top * target.height);
  };
  if (media) h("img", { onload, src: picture(media, "view", seen.frame) });
  return canvas;
}

export const boxedThumbnail = (seen) =>
  h(".thumb", thumbnail(seen), seen.box && placeBox(h(`.box.${seen.kind}`), seen.box));
