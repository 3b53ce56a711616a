// The Identify page's view of one group of frames and its candidates.

import { button, count, h, key, plural, when } from "../lib/dom.js";
import { chance } from "../lib/field.js";
import { encodeQuery } from "../lib/http.js";
import { eventLink, nameOf, portrait } from "../lib/observations.js";

/** @import { CandidateResponse, GroupResponse, ObservationResponse } from "api-types" */

/**
 * @typedef {object} Actions
 * @property {(rank: number) => unknown} confirm
 * @property {(excludedIds: number[]) => unknown} exclude
 * @property {() => unknown} nameNew
 * @property {() => unknown} nameKnown
 * @property {() => unknown} skip
 * @property {() => unknown} undo
 */

/**
 * @param {GroupResponse} group
 * @param {string} model
 * @param {Actions} actions
 */
export function drawGroup(group, model, actions) {
  const { frames, excluded, candidates, problem } = group;
  const first = frames.find((frame) => !excluded.includes(frame.id)) ?? frames[0];
  const sighting = h(
    ".card.stack.asked",
    h(
      ".row",
      button(["New animal", key("N")], actions.nameNew),
      button(["Other animal", key("O")], actions.nameKnown, { title: "A known animal that is not suggested" }),
      button(["Skip", key("S")], actions.skip),
      button(["Undo", key("Z")], actions.undo),
    ),
    portrait(first),
    h("p", h("a", { href: eventLink(first) }, nameOf(first)), ` · ${first.site} · `, when(first.captured_at)),
    frames.length > 1 && drawFrames(group, actions),
    problem && h("p.problem", problem),
    candidates.length > 0 && h("p", "Chance that it is a new animal: ", h("strong", chance(group.new_probability))),
    h("p.muted", `${count(group.event_index + 1)} of ${plural(group.event_count, "event")} with an unnamed animal`),
  );
  const cards = candidates.map((candidate, rank) => drawCandidate(candidate, rank, model, actions));
  const notice = !candidates.length && !problem && h("p.muted", "No animal of its species is known yet.");
  return h(".identify", sighting, h(".stack", cards, notice));
}

/**
 * @param {GroupResponse} group
 * @param {Actions} actions
 */
function drawFrames({ frames, excluded }, actions) {
  const selectedCount = frames.length - excluded.length;
  /**
   * @param {ObservationResponse} frame
   * @param {number} index
   */
  const drawFrame = (frame, index) => {
    const isSelected = !excluded.includes(frame.id);
    const toggle = () =>
      actions.exclude(isSelected ? [...excluded, frame.id] : excluded.filter((id) => id !== frame.id));
    return button([portrait(frame), isSelected ? "✓ Included" : "Left out"], toggle, {
      "aria-label": `Frame ${index + 1}`,
      "aria-pressed": isSelected,
      disabled: isSelected && selectedCount === 1,
    });
  };
  const split = () => actions.exclude(frames.slice(1).map((frame) => frame.id));
  return [
    h(".portraits.pooled", frames.map(drawFrame)),
    h(
      ".row",
      h("p.grow", `The name goes on ${selectedCount} of ${frames.length} frames. Click one to leave it for later.`),
      button(["First only", key("F")], split),
    ),
  ];
}

/**
 * @param {CandidateResponse} candidate
 * @param {number} rank
 * @param {string} model
 * @param {Actions} actions
 */
function drawCandidate({ individual, score, new_label, sightings, gallery_keys }, rank, model, actions) {
  const galleryPictures = gallery_keys.map((pictureKey) =>
    h("img.portrait", {
      alt: "From the identifier's gallery",
      src: `/api/identify/picture?${encodeQuery({ model, key: pictureKey })}`,
    }),
  );
  return h(
    ".card.candidate",
    h(".portraits", sightings.map(portrait), galleryPictures),
    h(
      ".stack",
      h("p", h("strong", individual), ` ${chance(score)}`, new_label && [h("br"), `Sets the species to ${new_label}`]),
      button(["This one", key(rank + 1)], () => actions.confirm(rank)),
    ),
  );
}
