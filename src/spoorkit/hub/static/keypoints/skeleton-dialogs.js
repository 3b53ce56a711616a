// The dialogs that add, edit and delete a skeleton.

import { ask, choice, field, h, plural } from "../lib/dom.js";
import { fetchJson } from "../lib/http.js";
import { mutate } from "../lib/mutation.js";

/** @typedef {{ name: string, points: string }} FormValues */

/** @param {FormValues} values */
const parseSkeleton = ({ name, points }) => ({ name, points: points.split(/[\n,]/).filter((point) => point.trim()) });

/**
 * Draw the Keypoints page again, from the server.
 * @param {number} skeletonId
 */
export function reopenPage(skeletonId) {
  history.replaceState(null, "", `#/keypoints/${skeletonId}`);
  dispatchEvent(new HashChangeEvent("hashchange"));
}

/**
 * @param {string} name
 * @param {string[]} points
 */
function createFields(name, points) {
  const textarea = h("textarea", { name: "points", rows: 9, required: true }, points.join("\n"));
  const fields = [
    field("Name", { name: "name", required: true, maxlength: 200, value: name }),
    h("label", "Points, one to a line", textarea),
    h("p.muted", "Name pairs as left ear and right ear: then mirrored pictures teach too."),
  ];
  return { textarea, fields };
}

/** @param {{ name: string, points: string[] }[]} presets */
export function askForSkeleton(presets) {
  const { textarea, fields } = createFields("", []);
  /** @param {{ target: HTMLSelectElement }} event */
  const onchange = ({ target }) => {
    textarea.value = presets[Number.parseInt(target.value, 10)]?.points.join("\n") ?? "";
  };
  const options = [["", "Nothing"], ...presets.map(({ name }, index) => [index, name])];
  /** @param {FormValues} values */
  const submit = async (values) => reopenPage(await mutate("POST /api/keypoints", { body: parseSkeleton(values) }));
  ask("New skeleton", "Add", submit, choice("Start from", options, "", { onchange }), fields);
}

/** @param {number} skeletonId */
async function fetchSkeleton(skeletonId) {
  const skeleton = (await fetchJson("GET /api/keypoints")).skeletons.find(({ id }) => id === skeletonId);
  if (!skeleton) throw new Error("Someone else has deleted this skeleton. Load the page again.");
  const options = {
    params: { skeleton: skeletonId },
    query: { version: skeleton.version },
    refresh: () => reopenPage(skeletonId),
  };
  return { skeleton, options };
}

/** @param {number} skeletonId */
export async function askToEditSkeleton(skeletonId) {
  const { skeleton, options } = await fetchSkeleton(skeletonId);
  ask(
    "Edit skeleton",
    "Save",
    /** @param {FormValues} values */
    (values) => mutate("PUT /api/keypoints/{skeleton}", { ...options, body: parseSkeleton(values) }),
    createFields(skeleton.name, skeleton.points).fields,
    skeleton.picture_count > 0 &&
      h(
        "p.notice",
        "Renamed and reordered points keep their positions. A removed point is deleted from every picture.",
      ),
  );
}

/** @param {number} skeletonId */
export async function askToDeleteSkeleton(skeletonId) {
  const { skeleton, options } = await fetchSkeleton(skeletonId);
  ask(
    `Delete ${skeleton.name}?`,
    "Delete",
    () => mutate("DELETE /api/keypoints/{skeleton}", options),
    h("p", `Its points on ${plural(skeleton.picture_count, "picture")} are deleted too. This cannot be undone.`),
  );
}
