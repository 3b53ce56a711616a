// One individual's page: its sightings, on the map and as photos.

import { mayReview } from "../lib/api.js";
import { button, count, h, key, onKeys, plural, show, when } from "../lib/dom.js";
import { ApiError } from "../lib/http.js";
import { baseMap, fit, gridSquare, icon } from "../lib/map.js";
import { eventLink, portrait } from "../lib/observations.js";
import { getUndoHistory, undoLastChange } from "../lib/undo.js";
import { askToMerge, askToRename, fetchAnimal } from "./dialogs.js";

/** @import { AnimalDetailResponse, AnimalResponse, ObservationResponse } from "api-types" */
/** @import { AnimalKey } from "./dialogs.js" */

const MAX_TILE_COUNT = 60;
const MAX_POPUP_LINK_COUNT = 8;

/** @param {string | null} time In ISO 8601. */
export const formatDay = (time) => time?.slice(0, 10);

/** @param {AnimalKey} animal */
export const getAnimalAddress = ({ label_id, name }) => `#/individuals/${label_id}/${encodeURIComponent(name)}`;

/** @param {AnimalResponse | AnimalDetailResponse} animal */
export const describeAnimal = ({ label, sex, event_count, site_count }) =>
  [label, sex, plural(event_count, "event"), plural(site_count, "site")].filter(Boolean).join(" · ");

const drawNotFound = () =>
  h(
    ".empty.stack",
    h("h1", "No such animal"),
    h("p.muted", "It may have been renamed, or merged with another."),
    h("a.button", { href: "#/individuals" }, "All animals"),
  );

/**
 * @param {HTMLElement} main
 * @param {AbortSignal} signal
 * @param {string} label The label's id, from the address.
 * @param {string} encodedName
 */
export async function showAnimal(main, signal, label, encodedName) {
  let drawing = new AbortController();

  /** @param {AnimalKey} animalKey */
  async function load(animalKey) {
    const animal = await fetchAnimal(animalKey).catch((error) => {
      if (error instanceof ApiError && ["not_found", "invalid"].includes(error.code)) return null;
      throw error;
    });
    if (signal.aborted) return;
    drawing.abort();
    drawing = new AbortController();
    if (!animal) return show(main, drawNotFound());
    history.replaceState(null, "", getAnimalAddress(animal));
    const controls = mayReview() && [
      button("Rename", () => askToRename(animal, load)),
      button("Merge", () => askToMerge(animal, load), { title: "Add the sightings of another name for this animal" }),
      getUndoHistory().length > 0 && button(["Undo", key("Z")], undo),
    ];
    drawAnimal(main, AbortSignal.any([signal, drawing.signal]), animal, controls);
  }

  async function undo() {
    const animal = await undoLastChange();
    if (typeof animal === "object") await load(animal);
  }

  if (mayReview()) onKeys(signal, { z: undo });
  const name = await Promise.try(decodeURIComponent, encodedName).catch(() => encodedName);
  await load({ label_id: Number(label), name });
}

/**
 * @param {HTMLElement} main
 * @param {AbortSignal} signal
 * @param {AnimalDetailResponse} animal
 * @param {unknown} controls
 */
function drawAnimal(main, signal, animal, controls) {
  const located = animal.sightings.filter((sighting) => sighting.latitude != null);
  const [canvas, layers] = [h(".map"), h(".row")];
  const [firstDay, lastDay] = [animal.first_seen, animal.last_seen].map(formatDay);
  const period = firstDay === lastDay ? `on ${firstDay}` : `from ${firstDay} to ${lastDay}`;
  /** @param {ObservationResponse} sighting */
  const drawTile = (sighting) =>
    h(
      "a.tile.animal",
      { href: eventLink(sighting) },
      portrait(sighting),
      h("p", when(sighting.captured_at), h("br"), sighting.site),
    );
  const back = h("a.button", { href: "#/individuals", "aria-label": "All animals" }, "←");
  show(
    main,
    h(".row.animal-heading", back, h("h1.grow", animal.name), controls),
    h("p.muted", describeAnimal(animal), firstDay && ` · seen ${period}`),
    located.length
      ? [
          h(".range", canvas, layers),
          h(
            "p.muted",
            "A pin's number is its count of events, and lines join the events in time order. ",
            animal.grid && `Positions are rounded to ${animal.grid}°. `,
            animal.event_count > animal.sightings.length && `The map has the latest ${animal.sightings.length}.`,
          ),
        ]
      : h("p.muted", "None of its sites has a position, so there is no map."),
    h(".tiles", animal.sightings.slice(0, MAX_TILE_COUNT).map(drawTile)),
    animal.event_count > MAX_TILE_COUNT &&
      h("p.muted", `The latest ${MAX_TILE_COUNT} of ${count(animal.event_count)} events.`),
  );
  if (located.length) drawRange(baseMap(canvas, layers, signal), located, animal.grid);
}

/**
 * @param {L.Map} map
 * @param {ObservationResponse[]} sightings Each has a position.
 * @param {number | null} gridDegrees
 */
function drawRange(map, sightings, gridDegrees) {
  /** @param {ObservationResponse} sighting */
  const getPosition = ({ latitude, longitude }) => L.latLng(latitude ?? 0, longitude ?? 0);
  fit(map, sightings, gridDegrees);
  const path = sightings.filter((sighting) => sighting.captured_at).map(getPosition);
  L.polyline(path, { color: "#23683f", weight: 2, dashArray: "4 6", interactive: false }).addTo(map);
  for (const group of Map.groupBy(sightings, ({ latitude, longitude }) => `${latitude},${longitude}`).values()) {
    const pin = h(".pin", { style: { width: "28px", height: "28px" } }, group.length);
    const links = group
      .slice(0, MAX_POPUP_LINK_COUNT)
      .map((sighting) => h("a", { href: eventLink(sighting) }, when(sighting.captured_at), ` ${sighting.site}`));
    L.marker(getPosition(group[0]), { icon: icon(pin, [28, 28]), title: group[0].site })
      .bindPopup(h(".popup.stack", links))
      .addTo(map);
    if (gridDegrees) gridSquare(group[0], gridDegrees).addTo(map);
  }
}
