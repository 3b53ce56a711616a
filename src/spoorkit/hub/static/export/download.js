// Download an export, and describe what it holds.

import { h, plural } from "../lib/dom.js";
import { sendRequest } from "../lib/http.js";
import { renderOmissions } from "./omissions.js";

/** @import { Omission } from "api-types" */
/** @typedef {{ row_count: number, occurrence_count: number | null, omissions: Omission[], warnings: string[] }} Summary */

const REVOKE_DELAY_MS = 60_000;

/**
 * Save the export that `query` describes, and return the elements of its summary.
 * @param {object} query
 */
export async function downloadExport(query) {
  const response = await sendRequest("GET /api/export", { query });
  const fileName = response.headers.get("Content-Disposition")?.match(/filename="(.+)"/)?.[1];
  const url = URL.createObjectURL(await response.blob());
  h("a", { href: url, download: fileName }).click();
  setTimeout(() => URL.revokeObjectURL(url), REVOKE_DELAY_MS);
  /** @type {Summary} */
  const summary = JSON.parse(decodeURIComponent(response.headers.get("X-Export-Summary") ?? ""));
  return [
    h("p", `Saved ${fileName}, with ${plural(summary.row_count, "record")}.`),
    renderOmissions(summary.omissions),
    summary.warnings.map((warning) => h("p.notice", warning)),
    summary.occurrence_count != null &&
      h("p", h("strong", `GBIF will publish ${plural(summary.occurrence_count, "occurrence")}.`)),
  ];
}
