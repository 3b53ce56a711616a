// Add a card and run a model on it, or import other tools' results.

import { get, project } from "../lib/api.js";
import { button, card, choice, field, form, h, plural, show } from "../lib/dom.js";
import { mutate } from "../lib/mutation.js";
import { watchTask } from "../lib/task.js";

export default async function (main, signal) {
  const path = h("input.grow", {
    name: "path",
    required: true,
    "aria-label": "Folder",
    placeholder: "Type a path, or choose below",
    onchange: () => browse(path.value).catch(() => show(summary)),
  });
  const [entries, summary, progress] = [h(".folders"), h("p.muted"), h(".stack")];

  async function browse(where) {
    const folder = await get("folders", { path: where });
    if (where && path.value !== where) return; // another has been chosen since
    // The home folder is only where browsing starts. As the choice, one click would add every photo of the user's.
    if (where && path.value === where) path.value = folder.path;
    const open = (entry) => {
      path.value = entry.path;
      return entry.folder ? browse(entry.path) : show(summary, "This file is imported, and no model is run.");
    };
    const all = [{ name: "↑ ..", path: folder.parent, folder: true }, ...folder.entries];
    show(
      entries,
      all.map((entry) => button(entry.folder ? `${entry.name}/` : entry.name, () => open(entry))),
    );
    const here = folder.is_package
      ? "This is a Camtrap DP package. It is imported with its own labels, and no model is run."
      : `Here: ${plural(folder.media_count, "photo or video file")}. Folders below it are included.`;
    const omitted = folder.omitted_count > 0 && ` Not listed: ${plural(folder.omitted_count, "entry", "entries")}.`;
    show(summary, where ? here : `In ${folder.path}`, omitted);
  }

  const next = h(
    ".row",
    h("a.button.primary", { href: "#/review" }, "Review"),
    h("a.button", { href: "#/cameras" }, "Set positions and dates"),
  );
  const watch = () => watchTask("add", progress, start, signal, () => next);

  const models = (await get("models")).map(({ name, installed }) => [
    name,
    installed ? name : `${name} (downloads on first use)`,
  ]);
  const remembered = JSON.parse(localStorage.getItem("add") ?? "{}");
  const start = h("button.primary", "Start");
  const submit = async (values) => {
    await mutate("POST /api/task", { body: values, refresh: watch });
    localStorage.setItem(
      "add",
      JSON.stringify({ model: values.model, country: values.country, admin1: values.admin1 }),
    );
  };
  const options = form(
    submit,
    h(
      "p.muted",
      "Choose a folder on the computer that runs spoorkit. A Camtrap DP package, SpeciesNet or MegaDetector results, or an MBTiles map can be chosen here too.",
    ),
    h(".row", path),
    entries,
    summary,
    h(
      ".fields",
      choice("Model", [...models, ["", "None: label by hand"]], project.model ?? remembered.model ?? models[0][0], {
        name: "model",
      }),
      field("Site, if not the folder's name", { name: "site" }),
      field("Country code", { name: "country", size: 5, placeholder: "KEN", value: remembered.country }),
      field("State, if USA", { name: "admin1", size: 4, value: remembered.admin1 }),
    ),
    start,
  );
  show(main, h(".narrow.stack", card("Add a card", options, progress)));
  await Promise.all([browse(""), watch()]);
}
