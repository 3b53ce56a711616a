// Import records, which can be moved to another site, undone and restored; and duplicates, which can be merged.

import { ask, button, card, choice, count, field, h, plural, show, table, toast } from "../lib/dom.js";
import { fetchJson } from "../lib/http.js";
import { mutate } from "../lib/mutation.js";

/** @import { DuplicateResponse, DuplicatesResponse, ImportResponse } from "api-types" */

const KIND_NAMES = {
  run: "Model run",
  media: "Media",
  results: "Results",
  package: "Camtrap DP",
  sheet: "Field sheet",
};
const LISTED_SITE_COUNT = 6;

/** @param {ImportResponse} record */
function describeContent(record) {
  const sites = record.sites.slice(0, LISTED_SITE_COUNT).map(({ site, file_count }) => `${site}: ${count(file_count)}`);
  if (record.sites.length > LISTED_SITE_COUNT) sites.push(`${record.sites.length - LISTED_SITE_COUNT} more sites`);
  const parts = [
    record.file_count && plural(record.file_count, "file") + (sites.length > 0 ? ` (${sites.join(", ")})` : ""),
    record.relabelled_count && `new predictions for ${plural(record.relabelled_count, "file")}`,
    record.deployment_count && plural(record.deployment_count, "deployment"),
  ];
  return parts.filter(Boolean).join("; ") || "no files";
}

/** @param {ImportResponse} record */
function formatTime({ created_at }) {
  return created_at ? new Date(created_at).toLocaleString("en-GB", { dateStyle: "medium", timeStyle: "short" }) : "–";
}

/** @param {HTMLElement} main */
export default async function drawImports(main) {
  const [importList, duplicateList] = [h("div"), h("div.stack")];
  /** @type {string[]} */
  let siteNames = [];

  async function load() {
    const [records, duplicates, deployments] = await Promise.all([
      fetchJson("GET /api/imports"),
      fetchJson("GET /api/imports/duplicates"),
      fetchJson("GET /api/deployments"),
    ]);
    siteNames = [...new Set(deployments.map(({ site }) => site))];
    /** @type {[string, (record: ImportResponse) => unknown][]} */
    const columns = [
      ["Import", (record) => `${record.id}. ${KIND_NAMES[record.kind]}${record.is_undone ? " (undone)" : ""}`],
      ["Actions", drawActions],
      ["Content", describeContent],
      ["Source", (record) => record.path],
      ["Time", formatTime],
      ["By", (record) => record.author || "–"],
    ];
    show(importList, records.length > 0 ? table(columns, records) : h("p.muted", "Nothing has been imported yet."));
    drawDuplicates(duplicates);
  }

  /** @param {ImportResponse} record */
  function drawActions(record) {
    if (record.is_undone) return button("Restore", () => restoreImport(record));
    const moveButton = record.sites.length > 0 && button("Move…", () => askToMove(record));
    return h(
      ".row.together",
      moveButton,
      button("Undo…", () => askToUndo(record)),
    );
  }

  /** @param {ImportResponse} record */
  function askToMove({ id, version, sites }) {
    /** @param {{from_site: string, site: string}} values */
    const submit = async (values) => {
      const request = { params: { import_id: id }, body: { ...values, version }, refresh: load };
      toast((await mutate("POST /api/imports/{import_id}/move", request)).message);
    };
    const options = sites.map(({ site, file_count }) => [site, `${site} (${plural(file_count, "file")})`]);
    const siteField = field("To site", { name: "site", required: true, maxLength: 200 });
    siteField.querySelector("input")?.setAttribute("list", "site-names");
    ask(
      `Move files of import ${id}`,
      "Move",
      submit,
      choice("From", options, sites[0]?.site, { name: "from_site" }),
      siteField,
      h(
        "datalist",
        { id: "site-names" },
        siteNames.map((name) => h("option", name)),
      ),
      h("p.muted", "Their reviews move with them. A new name adds a site."),
    );
  }

  /** @param {ImportResponse} record */
  function askToUndo(record) {
    const request = { params: { import_id: record.id }, body: { version: record.version }, refresh: load };
    ask(
      `Undo import ${record.id}?`,
      "Undo import",
      async () => toast((await mutate("POST /api/imports/{import_id}/undo", request)).message),
      h("p", `This takes out of the project: ${describeContent(record)}.`),
      h("p.muted", "Nothing is deleted. Restore brings it back, with its reviews."),
    );
  }

  /** @param {ImportResponse} record */
  async function restoreImport({ id, version }) {
    const request = { params: { import_id: id }, body: { version }, refresh: load };
    toast((await mutate("POST /api/imports/{import_id}/restore", request)).message);
  }

  /** @param {DuplicatesResponse} duplicates */
  function drawDuplicates({ count: duplicateCount, rows, version }) {
    if (duplicateCount === 0) return show(duplicateList, h("p.muted", "No duplicates were found."));
    const merge = async () =>
      toast((await mutate("POST /api/imports/duplicates/merge", { body: { version }, refresh: load })).message);
    const explanation =
      "Each file keeps its first record and site, and all its reviews. Where both were reviewed, the later review " +
      "stands. A merge cannot be undone.";
    const title = `Merge ${plural(duplicateCount, "duplicate")}`;
    /** @type {[string, (row: DuplicateResponse) => unknown][]} */
    const columns = [
      ["First record", (row) => `${row.file} at ${row.site}`],
      ["Duplicate", (row) => `${row.copy_file} at ${row.copy_site}`],
    ];
    const mergeButton = button(`${title}…`, () => ask(`${title}?`, "Merge", merge, h("p", explanation)));
    show(duplicateList, h(".row", mergeButton), table(columns, rows));
  }

  show(main, card("Imports", importList), card("Duplicates", duplicateList));
  await load();
}
