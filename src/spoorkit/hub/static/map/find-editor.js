// Rejecting, moving and adding the finds of an aerial survey.

import { mayReview } from "../lib/api.js";
import { button, h, toast } from "../lib/dom.js";
import { mutate } from "../lib/mutation.js";

/** @import { SurveyFind, SurveySummary } from "api-types" */

/** @param {SurveyFind} find */
export const createCrop = (find) => find.has_crop && h("img", { src: `/api/finds/${find.id}/crop`, alt: "" });

/** @param {SurveyFind} find */
export const describeFind = (find) => `${find.label} ${find.score?.toFixed(2) ?? "(added)"}`;

/**
 * @param {SurveyFind} find
 * @param {() => unknown} refresh
 */
export function toggleRejected(find, refresh) {
  const body = { version: find.version, rejected: !find.rejected };
  return mutate("PUT /api/reviews/finds/{find}", { params: { find: find.id }, body, refresh });
}

/**
 * Create the map's tools for one survey. A click on the map only proposes a position; a button in the popup saves it.
 * @param {L.Map} map
 * @param {() => SurveySummary} getSurvey The survey as it is on screen.
 * @param {() => unknown} reload Redraws the survey from the server.
 */
export function createFindEditor(map, getSurvey, reload) {
  /** @type {((position: L.LatLng) => HTMLElement[]) | null} Gives the buttons for a clicked position. */
  let listChoices = null;
  const addButton = button("Add missed finds", toggleAdding, { "aria-pressed": false });

  /** @param {typeof listChoices} mode */
  function setMode(mode) {
    listChoices = mode;
    addButton.setAttribute("aria-pressed", `${mode === listAddChoices}`);
    map.getContainer().classList.toggle("picking", mode != null);
    map.closePopup();
  }

  function toggleAdding() {
    setMode(listChoices === listAddChoices ? null : listAddChoices);
    if (listChoices) toast("Click each missed one on the map.");
  }

  function refresh() {
    map.closePopup();
    return reload();
  }

  /** @param {L.LatLng} position */
  function listAddChoices({ lat: latitude, lng: longitude }) {
    const { id, counts, last_find_id } = getSurvey();
    return counts.map(({ label }) =>
      button(`Add ${label} here`, () =>
        mutate("POST /api/reviews/surveys/{survey}/finds", {
          params: { survey: id },
          body: { label, latitude, longitude, last_find_id },
          refresh,
        }),
      ),
    );
  }

  /** @param {SurveyFind} find */
  function startMoving(find) {
    const finish = () => {
      setMode(null);
      return reload();
    };
    setMode(({ lat: latitude, lng: longitude }) => [
      button(`Move the ${find.label} here`, () =>
        mutate("PUT /api/reviews/finds/{find}/position", {
          params: { find: find.id },
          body: { version: find.version, latitude, longitude },
          refresh: finish,
        }),
      ),
      button("Cancel", () => setMode(null)),
    ]);
    toast("Click its true position on the map.");
  }

  /**
   * @param {L.LatLng} position
   * @param {HTMLElement} content
   */
  const openPopup = (position, content) =>
    L.popup({ minWidth: 160 }).setLatLng(position).setContent(content).openOn(map);

  /**
   * @param {SurveyFind} find
   * @param {L.LatLng} position
   */
  function openFind(find, position) {
    const actions = [
      button(find.rejected ? "Count it again" : "Reject", () => toggleRejected(find, refresh)),
      button("Move", () => startMoving(find)),
    ];
    openPopup(position, h(".stack.crop", createCrop(find), h("strong", describeFind(find)), mayReview() && actions));
  }

  map.on("click", ({ latlng }) => listChoices && openPopup(latlng, h(".stack", listChoices(latlng))));
  return { addButton, openFind, stop: () => setMode(null) };
}
