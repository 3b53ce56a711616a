// Aerial surveys as layers of a map, each with a card of its totals.

import { get, isAdmin, mayReview } from "../lib/api.js";
import { ask, button, checkbox, count, h, plural, show } from "../lib/dom.js";
import { requestJson } from "../lib/http.js";
import { gridSquare } from "../lib/map.js";
import { mutate } from "../lib/mutation.js";
import { createFindEditor } from "./find-editor.js";

const MOST_DOTS = 5000;
const DOT = { radius: 5, weight: 1, color: "#000", fillOpacity: 1, bubblingMouseEvents: false };
const dotStyle = (find) => ({ fillColor: find.rejected ? "#777" : "#ffe100", fillOpacity: find.rejected ? 0.4 : 1 });
// In the picture's pane, so that a label hides no find.
const FIELD_LABEL = { permanent: true, direction: "center", pane: "tilePane", className: "field-label" };
const STYLES = {
  cover: ({ colour }) => ({ stroke: false, fillColor: colour, fillOpacity: 0.4 }),
  trails: () => ({ color: "#ff3b30", weight: 2 }),
  fields: () => ({ color: "#fff", weight: 2, fill: false }),
};

export const amount = (number) => number.toLocaleString("en", { maximumSignificantDigits: 3 });

export const totalsOf = (survey) =>
  survey.counts.map(({ label, counted, rejected, added }) =>
    h(
      "p",
      h("strong", `${label}: ${count(counted)}`),
      ` · ${amount(counted / survey.hectares)} a hectare`,
      rejected > 0 && h("span.muted", ` · ${count(rejected)} rejected`),
      added > 0 && h("span.muted", ` · ${count(added)} added`),
    ),
  );

/** The card for one survey. Its layer is on the map while its box is ticked. */
export function surveyCard(map, survey, grid, shown) {
  const [totals, legend, crowded] = [h("div", totalsOf(survey)), h("div"), h("p.muted")];
  const [layer, dots] = [L.layerGroup(), L.layerGroup()];
  let [loaded, asked] = [false, 0];
  const fieldTotals = h("div");
  const editor = createFindEditor(map, () => survey, reload);

  async function reload() {
    const current = (await get("surveys")).find(({ id }) => id === survey.id);
    if (!current) {
      layer.remove();
      return card.remove();
    }
    survey = current;
    await Promise.all([drawDots(), drawFieldTotals()]);
    show(totals, totalsOf(survey));
  }

  async function drawFieldTotals() {
    const describe = (counts) => Object.entries(counts).map(([label, total]) => `${label} ${count(total)}`);
    const fields = await get(`surveys/${survey.id}/fields`);
    const hasCounts = survey.counts.length > 0;
    show(
      fieldTotals,
      hasCounts && fields.map(({ name, counts }) => h("p.field", `${name}: ${describe(counts).join(", ") || "none"}`)),
    );
  }

  async function load() {
    if (loaded) return drawDots();
    loaded = true;
    if (!survey.bounds) return layer.addLayer(gridSquare(survey, grid));
    layer.addLayer(L.imageOverlay(`/api/surveys/${survey.id}/picture`, survey.bounds, { pane: "tilePane", zIndex: 9 }));
    const shapes = await get(`surveys/${survey.id}/shapes`);
    const rows = shapes.features.map((feature) => {
      const { layer: kind, label, colour, hectares, length_m } = feature.properties;
      const drawn = L.geoJSON(feature, { style: STYLES[kind](feature.properties), interactive: false }).addTo(layer);
      if (kind === "fields") drawn.bindTooltip(h("span", label), FIELD_LABEL);
      const onchange = ({ target }) => (target.checked ? layer.addLayer(drawn) : layer.removeLayer(drawn));
      const swatch = h("span.swatch", { style: { background: colour ?? STYLES[kind]().color } });
      const text = { cover: () => `${label}: ${amount(hectares)} ha`, trails: () => `trails: ${amount(length_m)} m` };
      return kind !== "fields" && checkbox([swatch, text[kind]()], { checked: true, onchange });
    });
    show(legend, rows);
    layer.addLayer(dots);
    await Promise.all([drawDots(), drawFieldTotals()]);
  }

  async function drawDots() {
    if (!survey.bounds || !map.hasLayer(layer)) return;
    const [mine, headers] = [++asked, { "Map-Bounds": map.getBounds().pad(0.2).toBBoxString() }];
    const finds = await requestJson(`GET /api/surveys/${survey.id}/finds`, { query: { limit: MOST_DOTS }, headers });
    if (mine !== asked || !map.hasLayer(layer)) return;
    dots.clearLayers();
    for (const find of finds) {
      const dot = L.circleMarker([find.latitude, find.longitude], { ...DOT, ...dotStyle(find), className: "find" });
      dot.on("click", () => editor.openFind(find, dot.getLatLng())).addTo(dots);
    }
    show(crowded, finds.length === MOST_DOTS && `Showing the ${count(MOST_DOTS)} least sure here. Zoom in for all.`);
  }

  const remove = () =>
    ask(
      `Remove ${survey.name}?`,
      "Remove",
      () =>
        mutate("DELETE /api/whole-surveys/{survey}", {
          params: { survey: survey.id },
          body: { version: survey.version },
          refresh: reload,
        }),
      h("p", "Its finds and their reviews go too. The images are not touched."),
    );
  const box = checkbox(h("strong", survey.name), {
    checked: shown,
    onchange: ({ target }) => (target.checked ? layer.addTo(map) : layer.remove()),
  });
  const goTo = () => {
    box.control.checked = true;
    layer.addTo(map);
    map.fitBounds(survey.bounds ?? gridSquare(survey, grid).getBounds(), { animate: false });
  };
  const card = h(
    "section.card.stack.survey",
    box,
    h("p.muted", [survey.flown_on, `${amount(survey.hectares)} ha`].filter(Boolean).join(" · ")),
    survey.left_out > 0 &&
      h("p.notice", `Left out, as unreadable or with no place: ${plural(survey.left_out, "image")}.`),
    totals,
    fieldTotals,
    legend,
    crowded,
    h(
      ".row",
      button("Go there", goTo),
      mayReview() && survey.counts.length > 0 && h("a.button", { href: `#/finds/${survey.id}` }, "Check finds"),
      mayReview() && survey.bounds && survey.counts.length > 0 && editor.addButton,
      isAdmin() && button("Remove", remove),
    ),
  );
  layer.on("add", load).on("remove", editor.stop);
  editor.addButton.addEventListener("click", () => map.hasLayer(layer) || goTo());
  map.on("moveend", drawDots);
  if (shown) layer.addTo(map);
  return Object.assign(card, { goTo });
}
