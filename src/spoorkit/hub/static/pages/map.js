// Sites and their observations on a map that works offline.

import { get, isAdmin, project } from "../lib/api.js";
import { h, plural, show } from "../lib/dom.js";
import { filterBar, filters, latest, SHARED_FILTERS as FILTERS } from "../lib/filters.js";
import { baseMap, fit, gridSquare, icon } from "../lib/map.js";
import { openPopup } from "../map/popup.js";
import { surveyCard } from "../map/surveys.js";

const PIN_PX = 44;

export default async function (main, signal) {
  const [canvas, note] = [h(".map"), h("p.muted")];
  const [layers, surveys] = [h(".row"), h(".surveys")];
  let [sites, grid, fitted] = [[], null, false];
  const load = latest(
    () => get("map", filters(FILTERS)),
    (answer) => {
      if (signal.aborted) return;
      map.closePopup(); // it holds the earlier filters
      grid = answer.grid;
      sites = answer.sites.filter((site) => site.latitude != null);
      const unplaced = answer.sites.length - sites.length;
      show(
        note,
        sites.length > 0 && "Each pin counts the events there. ",
        !answer.sites.length && !project.has_surveys && "Nothing is on the map yet. ",
        grid && `Positions are rounded to ${grid}°: a site lies in or close to its square. `,
        unplaced > 0 && `Not shown, for lack of a position: ${plural(unplaced, "site")}. `,
        (unplaced > 0 || !answer.sites.length) &&
          isAdmin() &&
          h("a", { href: "#/cameras" }, "Give the cameras' positions"),
      );
      if (sites.length && !(fitted && sites.some(isInView))) {
        fit(map, sites, grid);
        fitted = true;
      }
      drawPins();
    },
  );
  const isInView = (site) => map.getBounds().contains([site.latitude, site.longitude]);
  show(main, filterBar(FILTERS, load), note, h(".beside", canvas, surveys), layers);

  const map = baseMap(canvas, layers, signal);
  const pins = L.layerGroup().addTo(map);
  map.on("zoomend", drawPins);

  /** Sites whose pins would overlap share one, which lists them. */
  function drawPins() {
    pins.clearLayers();
    const groups = [];
    for (const site of sites) {
      const spot = map.project([site.latitude, site.longitude]);
      const near = groups.find((group) => group.spot.distanceTo(spot) < PIN_PX);
      if (near) near.push(site);
      else groups.push(Object.assign([site], { spot }));
    }
    for (const group of groups) {
      const events = group.reduce((sum, site) => sum + site.events, 0);
      const size = 26 + 4 * Math.log10(1 + events);
      const pin = h(
        events ? ".pin" : ".pin.none",
        { style: { width: `${size}px`, height: `${size}px` } },
        events > 9999 ? `${Math.round(events / 1000)}k` : events,
      );
      const title = group
        .map((site) => site.name)
        .slice(0, 5)
        .join(", ");
      const marker = L.marker([group[0].latitude, group[0].longitude], { icon: icon(pin, [size, size]), title }).addTo(
        pins,
      );
      marker.on("click keypress", () => openPopup(map, marker.getLatLng(), group, filters(FILTERS)));
    }
    for (const [site] of grid ? Map.groupBy(sites, (one) => `${one.latitude} ${one.longitude}`).values() : []) {
      gridSquare(site, grid).addTo(pins);
    }
  }

  const [, flown] = await Promise.all([load(), get("surveys")]);
  if (signal.aborted) return;
  const cards = flown.map((survey, index) => surveyCard(map, survey, grid, index === 0));
  show(surveys, cards);
  map.invalidateSize();
  if (!fitted) cards[0]?.goTo();
}
