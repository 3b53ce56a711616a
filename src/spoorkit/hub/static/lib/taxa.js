// The dialogs that add a species label, and that give a label its taxon.

import { loadProject } from "./api.js";
import { ask, button, field, h, show, toast } from "./dom.js";
import { describeError } from "./errors.js";
import { fetchJson } from "./http.js";
import { mutate } from "./mutation.js";

/** @import { LabelResponse, TaxonResponse } from "api-types" */

const RANKS = ["Class", "Order", "Family", "Genus", "Species"];
const EXAMPLES = ["Mammalia", "Carnivora", "Felidae", "Panthera", "leo"];
const SEARCH_DELAY_MS = 120;

/** @param {string} name */
const capitalize = (name) => name.charAt(0).toUpperCase() + name.slice(1);

/**
 * Return Latin ranks as text, such as "Aves › Pelecaniformes › Ardeidae › Ardea alba".
 * @param {string[]} ranks From class to species; unknown ones are empty.
 */
export const formatRanks = (ranks) =>
  [...ranks.slice(0, 3), ranks.slice(3).join(" ").trim()].filter(Boolean).map(capitalize).join(" › ");

/**
 * Return a search of the known taxa above a field for each rank, and a function that reads those fields.
 * @param {string} searchText
 * @param {string[]} ranks
 * @param {(taxon: TaxonResponse) => void} [onChoose]
 */
function createTaxonFields(searchText, ranks, onChoose) {
  const rankFields = RANKS.map((rank, index) => field(rank, { placeholder: `e.g. ${EXAMPLES[index]}` }));
  /** @type {HTMLInputElement[]} */
  const inputs = rankFields.map((label) => label.control);
  /** @param {string[]} values */
  const fillRanks = (values) => {
    for (const [index, input] of inputs.entries()) {
      const value = values[index] ?? "";
      input.value = index < 4 ? capitalize(value) : value;
    }
  };
  const results = h(".taxon-results");
  const searchField = field("Find it, or its genus or family", { type: "search", value: searchText, autofocus: true });

  /** @param {TaxonResponse} taxon */
  function createResult(taxon) {
    const choose = () => {
      fillRanks(taxon.ranks);
      onChoose?.(taxon);
      show(results, h("p", `Chosen: ${taxon.name}.`, taxon.ranks[4] ? "" : " Add the lower ranks if you know them."));
      (inputs.find((input) => !input.value) ?? inputs[4])?.focus();
    };
    return button([taxon.name, h("span.muted", formatRanks(taxon.ranks))], choose);
  }

  async function searchTaxa() {
    const text = searchField.control.value.trim();
    try {
      const taxa = text ? await fetchJson("GET /api/labels/taxa", { query: { text } }) : [];
      if (text !== searchField.control.value.trim()) return;
      const noMatch = "No installed pack or label has that name. Search for its family, or type the ranks below.";
      show(results, taxa.map(createResult), text && !taxa.length && h("p.muted", noMatch));
    } catch (error) {
      show(results, h("p.notice", describeError(error)));
    }
  }

  let timer = 0;
  searchField.addEventListener("input", () => {
    clearTimeout(timer);
    timer = setTimeout(searchTaxa, SEARCH_DELAY_MS);
  });
  fillRanks(ranks);
  searchTaxa();
  return {
    elements: [searchField, results, h(".ranks", rankFields)],
    readRanks: () => inputs.map((input) => input.value.trim()),
  };
}

/**
 * Ask for a new label's name and taxon, and store them.
 * @param {string} name
 * @param {() => unknown} [refresh]
 * @returns {Promise<number | null>} When the dialog has closed: the label's id, or null if it was cancelled.
 */
export function askForNewLabel(name, refresh) {
  const nameField = field("Name", { name: "name", value: name, required: true });
  const { elements, readRanks } = createTaxonFields(name, [], (taxon) => {
    if (taxon.ranks[4] || !nameField.control.value) nameField.control.value = taxon.name;
  });
  /** @type {number | null} */
  let labelId = null;
  /** @param {{ name: string }} values */
  async function addLabel(values) {
    const label = await mutate("POST /api/labels", {
      body: { name: values.name, ranks: readRanks() },
      refresh: () => Promise.all([loadProject(), refresh?.()]),
    });
    if (label.name.toLowerCase() !== values.name.trim().toLowerCase()) toast(`The project calls it “${label.name}”.`);
    labelId = label.id;
  }
  const note =
    "The taxon lets webhooks and trained packs treat it as part of its family and class. It can be left empty.";
  const dialog = ask("New species", "Add", addLabel, nameField, elements, h("p.muted", note));
  return new Promise((resolve) => dialog.addEventListener("close", () => resolve(labelId)));
}

/**
 * @param {LabelResponse} label
 * @param {() => unknown} refresh
 */
export function askForTaxon(label, refresh) {
  const { elements, readRanks } = createTaxonFields(label.ranks[0] ? "" : label.name, label.ranks);
  const saveTaxon = () =>
    mutate("PUT /api/labels/{label_id}/taxon", {
      params: { label_id: label.id },
      body: { ranks: readRanks(), version: label.version },
      refresh,
    });
  ask(`Taxon of ${label.name}`, "Save", saveTaxon, elements);
}
