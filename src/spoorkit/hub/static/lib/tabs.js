// The three pages about individuals share one place in the header.

import { mayReview } from "./api.js";
import { h } from "./dom.js";

const TABS = { individuals: "Known animals", identify: "Identify", measure: "Measure prints" };

export const tabs = (current) =>
  mayReview() &&
  h(
    ".row.tabs",
    Object.entries(TABS).map(([page, title]) =>
      h("a.button", { href: `#/${page}` }, page === current && { "aria-current": "true" }, title),
    ),
  );
