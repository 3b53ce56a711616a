// What the Live, Devices and phone pages share.

import { checkbox, h, table } from "./dom.js";

/** Never 0% or 100%, which no model can promise. */
export const chance = (share) => `${Math.min(99, Math.round(100 * share)) || "<1"}%`;

/** The likeliest individuals, and the chance that it is none of them. */
export const candidates = ({ matches, new_probability }, most) =>
  new_probability != null &&
  h(
    "ul.matches",
    [...matches.slice(0, most), { individual: h("em", "A new animal"), score: new_probability }]
      .sort((one, other) => other.score - one.score)
      .map(({ individual, score }) =>
        h("li", h("span", individual), h("meter", { value: score }), h("span.number", chance(score))),
      ),
  );

export function fieldTabs(current, user) {
  const tab = (title, href) => h("a.button", { href }, title === current && { "aria-current": "true" }, title);
  return (
    user.role !== "viewer" &&
    h(
      ".row.tabs",
      tab("Live", "#/live"),
      user.role === "admin" && tab("Devices", "#/devices"),
      tab("Phone", "/static/phone/index.html"),
    )
  );
}

/** Call `poll` while the page is in view, until `signal` aborts. `notice` shows while it fails. */
export async function keepPolling(signal, everyMs, notice, poll) {
  for (let first = true; !signal.aborted; first = false) {
    try {
      if (first || !document.hidden) await poll();
      notice.hidden = true;
    } catch {
      notice.hidden = false;
    }
    await new Promise((resolve) => setTimeout(resolve, everyMs));
  }
}

/** Like `table`. On a narrow screen, each row becomes a block with its headings beside the values. */
export const createStackedTable = (columns, rows) => {
  const element = table(columns, rows);
  element.classList.add("stacked");
  for (const cell of element.querySelectorAll("td")) {
    cell.dataset.heading = columns[cell.cellIndex][0];
    cell.replaceChildren(h("div", [...cell.childNodes]));
  }
  return element;
};

export const commaList = (text) => (text ?? "").split(",").filter((name) => name.trim());
export const plainText = () =>
  checkbox("Allow an address with no TLS, on a network that you trust", { name: "plain_text" });

export const staleNotice = () =>
  h("p.problem", { hidden: true }, "The hub cannot be reached, so this may be out of date.");
