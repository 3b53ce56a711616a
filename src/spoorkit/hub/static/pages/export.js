// Download the project, or the part of it that the filters choose.

import { downloadExport } from "../export/download.js";
import { createPublicationCard } from "../export/publication.js";
import { isAdmin, mayReview, project } from "../lib/api.js";
import { card, checkbox, choice, field, form, h, show } from "../lib/dom.js";
import { filterBar, filters, SHARED_FILTERS } from "../lib/filters.js";

const FORMATS = [
  ["csv", "CSV, for spreadsheets and R"],
  ["camtrap-dp", "Camtrap DP, for GBIF and other platforms"],
  ["geojson", "GeoJSON, for QGIS"],
  ["occupancy", "Detection histories, for occupancy models"],
  ["capture-history", "Individuals' capture histories, for MARK"],
  ["captures", "Individuals' captures by site, for secr"],
  ["detectors", "Sites' layout and effort, for secr"],
  ["measurements", "Footprint measurements"],
  ["surveys", "Finds of aerial surveys"],
  ["megadetector", "MegaDetector JSON, for Timelapse"],
];

export default async function (main, signal) {
  const summary = h(".stack", { role: "status" });
  const occasion = field("Days in each occasion", {
    name: "occasion_days",
    type: "number",
    min: 1,
    max: 366,
    value: 7,
  });
  occasion.hidden = true;

  async function download(options) {
    show(summary);
    show(summary, await downloadExport({ ...filters(SHARED_FILTERS), ...options }));
  }

  const formats = FORMATS.filter(([name]) => project.exact || !["captures", "detectors"].includes(name));
  const options = form(
    download,
    choice("Format", formats, "csv", {
      name: "format",
      onchange: ({ target }) => (occasion.hidden = !/^(occupancy|capture|detectors)/.test(target.value)),
    }),
    occasion,
    h(
      "p.muted",
      `By default, positions are rounded to ${project.grid}°, and site names, file names, notes and events with a person are left out.`,
    ),
    project.exact && checkbox("Exact positions, names and notes", { name: "exact_locations" }),
    mayReview() && checkbox("Include events with a person", { name: "include_people" }),
    h("button.primary", "Download"),
    summary,
  );
  show(
    main,
    h(
      ".narrow.stack",
      card(
        "Export",
        filterBar(SHARED_FILTERS, () => show(summary)),
        options,
      ),
      isAdmin() && (await createPublicationCard(signal)),
    ),
  );
}
