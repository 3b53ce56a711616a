// Detection rates, activity, camera health and the model's accuracy.

import { activity } from "../dashboard/activity.js";
import { get, hasNoMedia, isAdmin } from "../lib/api.js";
import { button, card, choice, count, h, percent, show, table } from "../lib/dom.js";
import { nothingYet } from "../lib/empty.js";
import { filterBar, filters, latest, setFilters, SHARED_FILTERS, values } from "../lib/filters.js";
import { renderOmissions } from "../export/omissions.js";
import { describeFinding, fixClock } from "../lib/health.js";

const INTERVALS = [1, 2, 5, 10, 30, 60, 120, 1440].map((minutes) => [
  minutes,
  minutes < 60 ? `${minutes} min` : `${minutes / 60} h`,
]);
const MOST_ROWS = 100;

export default async function (main) {
  if (hasNoMedia())
    return show(main, nothingYet("Detection rates, daily activity and the cameras' health will show here."));
  const body = h(".stack");
  const load = latest(
    () =>
      get("dashboard", {
        ...filters(SHARED_FILTERS),
        interval_min: values.interval ?? 30,
      }),
    (data) =>
      show(
        body,
        figures(data),
        h(".columns", h(".stack", rates(data), accuracy(data)), h(".stack", activity(data), health(data, load))),
      ),
  );
  const option = (name) => ({
    onchange: ({ target }) => {
      setFilters({ [name]: target.value });
      load();
    },
  });
  const interval = choice("Independent after", INTERVALS, values.interval ?? 30, option("interval"));
  show(main, filterBar(SHARED_FILTERS, load, interval), body);
  await load();
}

function figures({ observations: total, statuses, sites, trap_days, taxa }) {
  const reviewed = total ? `${Math.floor((100 * (total - statuses.unreviewed)) / total)}%` : "–";
  const shown = {
    sites: count(sites),
    "trap-days": count(trap_days),
    "taxa detected": count(taxa),
    observations: count(total),
    reviewed,
  };
  return h(
    ".figures",
    Object.entries(shown).map(([name, value]) => h(".card", h("strong", value), h("span.muted", name))),
  );
}

function rates({ species, omissions }) {
  const columns = [
    ["Species", (row) => row.label],
    ["Detections", (row) => count(row.detections), "number"],
    ["Rate", (row) => row.rate?.toFixed(2) ?? "–", "number"],
    ["", (row) => h(".bar", { style: { width: `${(100 * row.detections) / (species[0].detections || 1)}%` } })],
  ];
  return card(
    "Detections per 100 trap-days",
    renderOmissions(omissions),
    species.length
      ? table(columns, species.slice(0, MOST_ROWS))
      : h("p.muted", "No dated sightings fit these filters."),
  );
}

function health({ health: findings }, reload) {
  const fixable = (row) => isAdmin() && ["clock_reset", "outside_dates"].includes(row.kind);
  const columns = [
    ["Site", (row) => row.site],
    ["Finding", describeFinding],
    [
      "",
      (row) =>
        fixable(row) &&
        button("Fix clock…", () => fixClock(row.deployment, row.site, reload, row.starts, row.starts, row.ends)),
    ],
  ];
  return card(
    "Camera health",
    findings.length
      ? table(columns, findings.slice(0, MOST_ROWS))
      : h("p.muted", "No clock resets, silences or runaway triggers found."),
    findings.length > MOST_ROWS &&
      h("p.muted", `And ${count(findings.length - MOST_ROWS)} more. Filter by site to see them.`),
  );
}

function accuracy({ model }) {
  const share = (right, of) => (of ? [`${percent(right / of)} `, h("span.muted", `of ${count(of)}`)] : "–");
  const columns = [
    ["Label", (row) => row.label],
    ["Precision", (row) => share(row.right, row.predicted), "number"],
    ["Recall", (row) => share(row.right, row.actual), "number"],
  ];
  return card(
    "The model against your reviews",
    model.length > 0 && table(columns, model.slice(0, MOST_ROWS)),
    h(
      "p.muted",
      model.length
        ? "Review starts with the hardest events, so early figures understate the model."
        : "Review some events to see this.",
    ),
  );
}
