// The species that users typed or imported, and their taxa.

import { button, card, h, show } from "../lib/dom.js";
import { createStackedTable } from "../lib/field.js";
import { fetchJson } from "../lib/http.js";
import { askForNewLabel, askForTaxon, formatRanks } from "../lib/taxa.js";

/** @import { LabelResponse } from "api-types" */

export async function createLabelsCard() {
  const list = h(".labels");
  /** @type {[string, (label: LabelResponse) => unknown][]} */
  const columns = [
    ["Name", (label) => label.name],
    ["Taxon", (label) => (label.ranks[0] ? formatRanks(label.ranks) : h("span.notice", "no taxon"))],
    ["", (label) => button("Taxon…", () => askForTaxon(label, loadLabels))],
  ];
  async function loadLabels() {
    const labels = await fetchJson("GET /api/labels");
    show(
      list,
      labels.length ? createStackedTable(columns, labels) : h("p.muted", "None. Every species is a pack's own."),
    );
  }
  await loadLabels();
  return card(
    "Typed and imported species",
    h(
      "p.muted",
      "A species with no taxon is missed by webhooks for its family or class. Packs keep the taxa given here.",
    ),
    list,
    h(
      ".row",
      button("Add a species…", () => void askForNewLabel("", loadLabels)),
    ),
  );
}
