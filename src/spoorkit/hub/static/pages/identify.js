// A sighting beside its candidates: confirm one, or name a new animal.

import { askForKnownName, askForNewName } from "../individuals/dialogs.js";
import { drawGroup } from "../individuals/group.js";
import { hasNoMedia, isAdmin } from "../lib/api.js";
import { button, choice, h, key, onKeys, plural, show, toast } from "../lib/dom.js";
import { nothingYet } from "../lib/empty.js";
import { describeError } from "../lib/errors.js";
import { filterBar, filters } from "../lib/filters.js";
import { fetchJson } from "../lib/http.js";
import { mutate } from "../lib/mutation.js";
import { undoReview } from "../lib/observations.js";
import { tabs } from "../lib/tabs.js";
import { undoLastChange } from "../lib/undo.js";

/** @import { GroupResponse } from "api-types" */
/** @typedef {{ event?: number, frame_index?: number, excluded?: number[] }} Cursor */

const FILTERS = ["species", "site", "since", "until"];

const drawMissingPack = () =>
  h(
    ".empty.stack",
    h("h1", "No identifier is installed"),
    h("p.muted", "An identifier suggests which animal a photo shows. It is trained on a few photos of each animal."),
    isAdmin()
      ? [
          h("p.muted", "On the computer that runs spoorkit, with one directory of photos for each animal in PHOTOS:"),
          h("pre", "spoorkit train identifier PHOTOS --out NAME\nspoorkit models add NAME"),
        ]
      : h("p.muted", "An admin can install one."),
    h("p.muted", "Without one, you can type an animal's name on the Review page."),
  );

/**
 * @param {HTMLElement} main
 * @param {AbortSignal} signal
 */
export default async function showIdentify(main, signal) {
  if (hasNoMedia()) return show(main, tabs("identify"), nothingYet("Here you say which known animal each one is."));
  const models = await fetchJson("GET /api/identify/models");
  if (!models.length) return show(main, tabs("identify"), drawMissingPack());
  const body = h(".stack");
  let model = models.find((name) => name === localStorage.getItem("identifier")) ?? models[0];
  /** @type {GroupResponse | null} What is on screen, or null while it is about to be replaced. */
  let group = null;
  let loadCount = 0;
  let isSaving = false;

  /**
   * @param {Cursor} cursor
   * @returns {Promise<void>}
   */
  async function load(cursor) {
    const loadIndex = ++loadCount;
    const isOutdated = () => loadIndex !== loadCount || signal.aborted;
    group = null;
    body.ariaBusy = "true";
    try {
      const response = await fetchJson("GET /api/identify", { query: { ...filters(FILTERS), model, ...cursor } });
      if (isOutdated()) return;
      if (response?.left_to_embed) {
        show(body, h("p.empty.muted", `Analysing named animals: ${plural(response.left_to_embed, "sighting")} to go.`));
        return await load(cursor);
      }
      group = response;
      show(body, response ? drawGroup(response, model, actions) : drawNotice(describeEmptyQueue()));
    } catch (error) {
      if (isOutdated()) return;
      const retry = button("Try again", () => load(cursor));
      show(body, drawNotice(describeError(error), retry));
    } finally {
      if (!isOutdated()) body.ariaBusy = null;
    }
  }

  const describeEmptyQueue = () =>
    Object.keys(filters(FILTERS)).length ? "No unnamed animal fits the filters." : "Every animal has a name.";

  /**
   * @param {string | null} message
   * @param {HTMLElement} [action]
   */
  const drawNotice = (message, action) =>
    h(".empty.stack", h("p.muted", message), action, button(["Undo", key("Z")], actions.undo));

  /**
   * @param {GroupResponse} shown
   * @param {string} name
   * @param {boolean} isNew
   */
  async function saveName(shown, name, isNew) {
    const { event, frame_index, frames, excluded } = shown;
    const observations = frames.map((frame) => frame.id).filter((id) => !excluded.includes(id));
    isSaving = true;
    try {
      const stored = await mutate("POST /api/identify", {
        body: { model, observations, name, is_new: isNew },
        undo: undoReview({ event, frame_index, excluded }),
        refresh: () => load({ event, frame_index }),
      });
      toast(`Named ${stored.name}.`);
    } finally {
      isSaving = false;
    }
  }

  /**
   * Wrap `action` so that it acts only on a group that is on screen, and not while that is being saved.
   * @template {unknown[]} Arguments
   * @param {(shown: GroupResponse, ...rest: Arguments) => unknown} action
   * @returns {(...rest: Arguments) => unknown}
   */
  const withGroup =
    (action) =>
    (...rest) =>
      group && !isSaving && action(group, ...rest);

  const actions = {
    confirm: withGroup((shown, /** @type {number} */ rank) => {
      const candidate = shown.candidates[rank];
      return candidate && saveName(shown, candidate.individual, false);
    }),
    nameNew: withGroup((shown) => askForNewName(shown.new_name ?? "", (name) => saveName(shown, name, true))),
    nameKnown: withGroup((shown) => askForKnownName(model, (name) => saveName(shown, name, false))),
    exclude: withGroup(({ event, frame_index }, /** @type {number[]} */ excluded) =>
      load({ event, frame_index, excluded }),
    ),
    skip: withGroup(({ event, frame_index, frames, excluded }) => {
      // Excluded frames may be another animal, so they are not skipped with the rest.
      const nextIndex = frames.findIndex((frame, index) => index > 0 && excluded.includes(frame.id));
      return load({ event, frame_index: frame_index + (nextIndex < 0 ? frames.length : nextIndex) });
    }),
    undo: async () => {
      const cursor = !isSaving && (await undoLastChange());
      if (typeof cursor === "object") await load(cursor);
    },
  };

  /** @param {{ target: HTMLSelectElement }} event */
  const onchange = ({ target }) => {
    model = target.value;
    localStorage.setItem("identifier", model);
    target.blur();
    load({});
  };
  const bar = filterBar(FILTERS, () => load({}), choice("Identifier", models, model, { onchange }));
  show(main, tabs("identify"), bar, body);
  onKeys(signal, {
    n: actions.nameNew,
    o: actions.nameKnown,
    s: actions.skip,
    z: actions.undo,
    f: () => group && actions.exclude(group.frames.slice(1).map((frame) => frame.id)),
    ...Object.fromEntries([0, 1, 2, 3, 4].map((rank) => [rank + 1, () => actions.confirm(rank)])),
  });
  await load({});
}
