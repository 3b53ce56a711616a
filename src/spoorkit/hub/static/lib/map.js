// A map that works offline: graticule, scale, the user's basemaps, and OpenStreetMap on request.

import { project } from "./api.js";
import { checkbox, h, show } from "./dom.js";
import { sendRequest } from "./http.js";

const STEPS = [0.0001, 0.0002, 0.0005, 0.001, 0.002, 0.005, 0.01, 0.02, 0.05, 0.1, 0.2, 0.5, 1, 2, 5, 10, 30];

// Leaflet takes strings as HTML, so it is only ever given elements.
export const icon = (element, size, iconAnchor) =>
  L.divIcon({ html: element, className: "", iconSize: size, iconAnchor });

// A tile's coordinates go in headers, because a reverse proxy logs URLs.
const BasemapLayer = L.GridLayer.extend({
  createTile({ x, y, z }, done) {
    const image = h("img", { alt: "" });
    const headers = { "Tile-Zoom": z, "Tile-Column": x, "Tile-Row": y };
    sendRequest(`GET /api/tiles/${this.options.basemapId}`, { headers })
      .then((response) => response.blob())
      .then((blob) => {
        image.src = URL.createObjectURL(blob);
        return image.decode().finally(() => URL.revokeObjectURL(image.src));
      })
      .then(() => done(null, image), done);
    return image;
  },
});

/** `layers` gets a checkbox for each basemap. */
export function baseMap(canvas, layers, signal) {
  const map = L.map(canvas, { center: [0, 0], zoom: 2, minZoom: 1, maxZoom: 22 });
  signal.addEventListener("abort", () => {
    map._animatingZoom = false; // Leaflet ends a zoom by a timer that it never clears, which fails on a removed map
    map.stop().off().remove();
  });
  map.attributionControl.setPrefix(false);
  L.control.scale({ imperial: false }).addTo(map);
  const lines = L.layerGroup().addTo(map);
  map.on("moveend", () => drawGraticule(map, lines));
  drawGraticule(map, lines);

  const toggle = (name, layer, checked) => {
    if (checked) layer.addTo(map);
    return checkbox(name, { checked, onchange: ({ target }) => (target.checked ? layer.addTo(map) : layer.remove()) });
  };
  const streets = L.tileLayer("https://tile.openstreetmap.org/{z}/{x}/{y}.png", {
    maxNativeZoom: 19,
    maxZoom: 22,
    attribution:
      '© <a href="https://www.openstreetmap.org/copyright" target="_blank" rel="noreferrer">OpenStreetMap</a> contributors',
  });
  show(
    layers,
    project.basemaps.map(({ id, name, max_zoom }) =>
      toggle(name, new BasemapLayer({ basemapId: id, maxNativeZoom: max_zoom, maxZoom: 22 }), true),
    ),
    toggle("OpenStreetMap (online: it learns where you look)", streets, false),
  );

  return map;
}

export function fit(map, places, grid) {
  const bounds = L.latLngBounds(places.flatMap((place) => cell(place, grid ?? 0)));
  map.fitBounds(bounds, { padding: [50, 50], maxZoom: 15, animate: false });
}

export const gridSquare = (place, grid) =>
  L.rectangle(cell(place, grid), { color: "#23683f", weight: 1, fillOpacity: 0.08, interactive: false });

const cell = ({ latitude, longitude }, side) =>
  [-side / 2, side / 2].map((half) => [latitude + half, longitude + half]);

function drawGraticule(map, layer) {
  layer.clearLayers();
  const view = map.getBounds();
  const [west, east, south, north] = [view.getWest(), view.getEast(), view.getSouth(), view.getNorth()];
  const step = STEPS.find((degrees) => (degrees / (east - west)) * map.getSize().x > 90) ?? 60;
  const marks = (from, to) =>
    Array.from({ length: Math.ceil((to - from) / step) + 1 }, (_, index) => (Math.floor(from / step) + index) * step);
  const line = (points, value, sides, anchor) => {
    const text = `${Math.abs(Number(value.toFixed(4)))}°${sides[Number(value < 0)]}`;
    L.polyline(points, { color: "#4b574f", weight: 1, opacity: 0.22, interactive: false }).addTo(layer);
    L.marker(points[0], {
      icon: icon(h("span.degrees", text), [60, 16], anchor),
      interactive: false,
      keyboard: false,
    }).addTo(layer);
  };
  for (const longitude of marks(west, east))
    line(
      [
        [north, longitude],
        [south, longitude],
      ],
      L.Util.wrapNum(longitude, [-180, 180], true),
      "EW",
      [-4, 2],
    );
  for (const latitude of marks(south, north))
    line(
      [
        [latitude, east],
        [latitude, west],
      ],
      latitude,
      "NS",
      [54, 20],
    );
}
