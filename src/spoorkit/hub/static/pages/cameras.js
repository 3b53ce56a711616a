// Deployments: their positions, dates and clocks, from a field sheet or typed in.

import { get } from "../lib/api.js";
import { ask, button, card, checkbox, choice, field, form, h, plural, show, table, toast } from "../lib/dom.js";
import { fixClock, timeField } from "../lib/health.js";
import { mutate } from "../lib/mutation.js";

const ORDERS = [
  ["", "Work it out"],
  ["dmy", "Day first"],
  ["mdy", "Month first"],
];
const day = (iso) => h("time", iso?.slice(0, 10) ?? "–");

export default async function (main) {
  const [list, outcome] = [h(".wrapping-rows"), h("p", { role: "status" })];

  async function load() {
    const missing = (what) => h("span.notice", `no ${what}`);
    const zone = (seconds) => `UTC${seconds < 0 ? "−" : "+"}${Number((Math.abs(seconds) / 3600).toFixed(2))}`;
    const columns = [
      ["Site", (row) => row.site, "wrap title"],
      [
        "",
        (row) =>
          h(
            ".row.together",
            button("Edit…", () => edit(row)),
            row.first_capture
              ? button("Clock…", () => fixClock(row.id, row.site, load, row.first_capture, null, null, row.version))
              : button("Remove…", () => remove(row)),
            row.clock_correction && button("Undo clock…", () => undoClock(row)),
          ),
      ],
      [
        "Position",
        (row) =>
          row.latitude == null ? missing("position") : `${row.latitude.toFixed(5)}, ${row.longitude.toFixed(5)}`,
      ],
      ["Time zone", (row) => (row.utc_offset_s == null ? missing("time zone") : zone(row.utc_offset_s))],
      ["Start", (row) => day(row.starts ?? row.first_capture)],
      ["End", (row) => day(row.ends ?? row.last_capture)],
      ["Trap-days", (row) => row.trap_days?.toFixed(1) ?? "–", "number"],
      ["Health", (row) => (row.finding_count ? h("a", { href: "#/dashboard" }, `${row.finding_count} to check`) : "fine")],
    ];
    const rows = await get("deployments");
    show(list, rows.length ? table(columns, rows) : h("p.muted", "None yet. Add a card, or a field sheet."));
  }

  function edit(row) {
    const number = (label, name, value) => field(label, { name, type: "number", step: "any", value });
    const submit = (values) =>
      mutate("PUT /api/deployments/{deployment}", {
        params: { deployment: row.id },
        body: { ...values, version: row.version },
        refresh: load,
      });
    ask(
      "Edit deployment",
      "Save",
      submit,
      field("Site", { name: "site", value: row.site, required: true }),
      h(".fields", number("Latitude", "latitude", row.latitude), number("Longitude", "longitude", row.longitude)),
      number(
        "Hours that the camera's clock is ahead of UTC",
        "utc_offset_hours",
        row.utc_offset_s == null ? null : row.utc_offset_s / 3600,
      ),
      h(".fields", timeField("Start", "starts", row.starts), timeField("End", "ends", row.ends)),
      timeField("Working until, if you know better than the photos", "working_until", row.working_until),
    );
  }

  const remove = ({ id, site, version }) =>
    ask(
      `Remove the deployment at ${site}?`,
      "Remove",
      () => mutate("DELETE /api/deployments/{deployment}", { params: { deployment: id }, body: { version }, refresh: load }),
      h("p", "It has no dated photos. Its position and dates are deleted."),
    );

  const undoClock = ({ id, site, version, clock_correction: { shift_s, moved_count } }) => {
    const sizes = { days: shift_s / 86400, hours: (shift_s / 3600) % 24, minutes: (shift_s / 60) % 60, seconds: shift_s % 60 };
    const duration = Object.fromEntries(Object.entries(sizes).map(([unit, size]) => [unit, Math.abs(Math.trunc(size))]));
    const shift = `${new Intl.DurationFormat("en", { style: "long" }).format(duration)} ${shift_s < 0 ? "earlier" : "later"}`;
    const submit = async () => {
      const options = { params: { deployment: id }, body: { version }, refresh: load };
      const result = await mutate("POST /api/deployments/{deployment}/clock/undo", options);
      toast(`Moved the times of ${plural(result.moved_count, "file")} back.`);
    };
    ask(`Undo the clock correction at ${site}?`, "Undo", submit, h("p", `It made ${plural(moved_count, "file")} ${shift}.`));
  };

  const upload = async ({ sheet, ...options }) => {
    show(outcome);
    const query = { name: sheet.name, ...options };
    show(outcome, (await mutate("POST /api/field-sheet", { query, body: sheet, refresh: load })).message);
  };
  const sheetForm = form(
    upload,
    h(
      "p.muted",
      "CSV or xlsx with the columns site, latitude, longitude, timezone, start and end. A site is matched with the folder of the same name.",
    ),
    h(
      ".fields",
      field("File", { name: "sheet", type: "file", required: true, accept: ".csv,.tsv,.txt,.xlsx,.xls,.ods" }),
      choice("Dates such as 01/02/2026", ORDERS, "", { name: "date_order" }),
      h("button.primary", "Import"),
    ),
    checkbox("Move sites that have photos by more than 1 km, if the sheet says so", { name: "move_sites" }),
  );
  show(main, card("Field sheet", sheetForm, outcome), card("Deployments", list));
  await load();
}
