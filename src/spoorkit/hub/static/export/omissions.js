// What the dashboard's rates or an export leave out.

import { h } from "../lib/dom.js";

/** @import { Omission } from "api-types" */

/** @param {Omission[]} omissions */
export function renderOmissions(omissions) {
  const items = omissions.map(({ message }) => h("li", message));
  return items.length > 0 && h(".omissions", h("strong", "Left out"), h("ul", items));
}
