// Accounts, privacy settings and the audit log.

import { get, loadProject, project } from "../lib/api.js";
import { ask, button, card, checkbox, choice, field, form, h, show, table, toast, when } from "../lib/dom.js";
import { mutate } from "../lib/mutation.js";
import { protectForm } from "../lib/unsaved.js";

const ROLES = [
  ["viewer", "Viewer: looks and exports"],
  ["reviewer", "Reviewer: also reviews, and sees people"],
  ["admin", "Admin: everything"],
];
const GRIDS = [
  [1, "1° (about 110 km)"],
  [0.1, "0.1° (about 11 km)"],
  [0.01, "0.01° (about 1 km)"],
  [0.001, "0.001° (about 110 m)"],
];

export default async function (main, signal) {
  const [users, log, settingsPanel] = [h(".wrapping-rows"), h(".stack.wrapping-rows"), h("div")];

  async function load() {
    const columns = [
      ["Name", (user) => user.name, "wrap title"],
      ["Role", (user) => user.role],
      ["Positions", (user) => (user.trusted || user.role === "admin" ? "exact" : "rounded")],
      [
        "",
        (user) =>
          h(
            ".row.together",
            button("Edit…", () => edit(user)),
            user.name !== project.user.name && button("Remove…", () => remove(user)),
          ),
      ],
    ];
    const rows = await get("users");
    show(
      users,
      rows.length ? table(columns, rows) : h("p.muted", "No accounts yet. Only the sign-in link opens this project."),
    );
    await showLog([]);
  }

  async function showLog(shown) {
    const more = await get("audit", { before: shown.at(-1)?.id });
    const rows = [...shown, ...more];
    const columns = [
      ["When", (entry) => when(entry.at), "wrap"],
      ["Who", (entry) => entry.who, "wrap"],
      ["What", (entry) => [entry.action, " ", h("span.muted", entry.detail)], "wrap"],
    ];
    show(log, table(columns, rows), rows.at(-1)?.id > 1 && button("Older", () => showLog(rows)));
  }

  const edit = (user) =>
    ask(
      user ? `Edit ${user.name}` : "Add an account",
      "Save",
      (values) =>
        user
          ? mutate("PATCH /api/users", { body: { ...values, name: user.name, version: user.version }, refresh: load })
          : mutate("POST /api/users", { body: values, refresh: load }),
      !user && field("Name", { name: "name", required: true, maxlength: 64, autocomplete: "off" }),
      field(user ? "New password, if any (10 characters or more)" : "Password (10 characters or more)", {
        name: "password",
        type: "password",
        minlength: 10,
        required: !user,
        autocomplete: "new-password",
      }),
      choice("Role", ROLES, user?.role, { name: "role" }),
      checkbox("Trusted with exact positions, names and notes", { name: "trusted", checked: user?.trusted }),
    );
  const remove = ({ name, version }) =>
    ask(
      `Remove ${name}?`,
      "Remove",
      () => mutate("DELETE /api/users", { body: { name, version }, refresh: load }),
      h("p", "They are signed out. Their reviews stay."),
    );

  async function showSettings() {
    const [settings] = await Promise.all([get("settings"), loadProject(), showLog([])]);
    const grids = GRIDS.some(([size]) => size === settings.grid_degrees)
      ? GRIDS
      : [...GRIDS, [settings.grid_degrees, `${settings.grid_degrees}°`]];
    const submit = async (values) => {
      await mutate("PATCH /api/settings", { body: { ...values, version: settings.version }, refresh: showSettings });
      toast("Saved.");
    };
    const settingsForm = form(
      submit,
      field("Title, which everyone sees", { name: "title", value: settings.title, required: true, maxlength: 200 }),
      choice("Round hidden positions to", grids, settings.grid_degrees, { name: "grid_degrees" }),
      checkbox("Black out the cameras' banners for users without exact positions", {
        name: "hide_banners",
        checked: settings.hide_banners,
      }),
      h(".row", h("button.primary", "Save settings")),
    );
    show(settingsPanel, protectForm(signal, settingsForm));
    show(document.getElementById("title"), project.title);
  }

  const accounts = card(
    "Accounts",
    users,
    h(
      ".row",
      button("Add an account…", () => edit()),
    ),
  );
  show(main, h(".columns", h(".stack", accounts, card("Settings", settingsPanel)), card("Audit log", log)));
  await Promise.all([load(), showSettings()]);
}
