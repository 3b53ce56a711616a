// The filter bar. Its values last for the tab, so that every page shows the same selection.

import { project } from "./api.js";
import { button, choice, field, h } from "./dom.js";

export const values = JSON.parse(sessionStorage.getItem("filters") ?? "{}");
/** The filters of Table, Map, Dashboard and Export. */
export const SHARED_FILTERS = ["species", "site", "status", "since", "until", "min_score"];
const STATUSES = ["unreviewed", ["confirmed,corrected", "reviewed"], "confirmed", "corrected", "rejected"];

export function setFilters(changes) {
  sessionStorage.setItem("filters", JSON.stringify(Object.assign(values, changes)));
}

/** The filters among `names`, as the server takes them. */
export function filters(names) {
  const chosen = Object.fromEntries(names.filter((name) => values[name]).map((name) => [name, values[name]]));
  const { species, site, status, ...plain } = chosen;
  const [by, value] = species?.split(":") ?? [];
  return {
    ...plain,
    ...(species && { [by]: [value] }),
    ...(site && { site: [site] }),
    ...(status && { status: status.split(",") }),
  };
}

export function filterBar(names, onChange, ...more) {
  const input = (name) => ({ name, value: values[name] });
  const seen = project.labels.filter((label) => label.used && label.kind !== "unknown");
  const species = seen.sort((a, b) => a.name.localeCompare(b.name)).map((label) => [`label:${label.id}`, label.name]);
  const groups = [
    ["", "All"],
    ["kind:animal", "Any animal"],
    ["kind:unknown", "Unknown"],
  ];
  const controls = {
    species: () => choice("Species", [...groups, ...species], values.species, { name: "species" }),
    site: () =>
      choice("Site", [["", "All"], ...project.sites.map((site) => [site.id, site.name])], values.site, {
        name: "site",
      }),
    status: () =>
      choice("Status", [["", "Not rejected"], ...STATUSES], values.status, {
        name: "status",
      }),
    since: () => field("From", { type: "date", ...input("since") }),
    until: () => field("To", { type: "date", ...input("until") }),
    min_score: () => field("Score from", { type: "number", min: 0, max: 1, step: 0.01, ...input("min_score") }),
  };
  const onchange = ({ target }) => {
    if (!names.includes(target.name)) return;
    setFilters({ [target.name]: target.value });
    if (target.tagName === "SELECT") target.blur(); // so that the page's keys work again
    onChange();
  };
  const clear = () => {
    for (const name of names) bar.querySelector(`[name=${name}]`).value = "";
    setFilters(Object.fromEntries(names.map((name) => [name, ""])));
    onChange();
  };
  const open = matchMedia("(min-width: 761px)").matches || names.some((name) => values[name]);
  const fields = h(
    ".fields",
    names.map((name) => controls[name]()),
    button("Clear", clear),
    more,
  );
  const bar = h("details.filters", { open, onchange }, h("summary", "Filters"), fields);
  // A choice that is no longer offered, such as another project's site, must not filter unseen.
  setFilters(Object.fromEntries(names.map((name) => [name, bar.querySelector(`[name=${name}]`).value])));
  return bar;
}

/** Wrap a loader so that only its latest call draws: a slow old answer never replaces a newer one. */
export function latest(load, draw) {
  let calls = 0;
  return async () => {
    const call = ++calls;
    const result = await load();
    if (call === calls) draw(result);
  };
}
