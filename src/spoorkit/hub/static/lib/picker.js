// Type-ahead for a label, by common or Latin name.

import { project } from "./api.js";
import { h, show } from "./dom.js";
import { askForNewLabel } from "./taxa.js";

const MOST = 8;

function matches(text) {
  const words = text.toLowerCase().split(/\s+/);
  const fits = (label) => {
    const names = ` ${label.name} ${label.scientific_name}`.toLowerCase().replaceAll("-", " ");
    return words.every((word) => names.includes(` ${word.replaceAll("-", " ")}`));
  };
  const exact = (label) =>
    [label.name, label.scientific_name].some((name) => name.toLowerCase() === text.toLowerCase());
  const found = project.labels.filter(
    (label) => !["unknown", "error", "unclassified"].includes(label.kind) && fits(label),
  );
  found.sort((a, b) => exact(b) - exact(a) || b.used - a.used || a.name.length - b.name.length);
  return [...found.slice(0, MOST), ...(found.some(exact) ? [] : [{ name: text, isNew: true }])];
}

/** Calls `onPick` with a label's id. A new name is first stored as a label, with the taxon that the user chooses. */
export function picker(placeholder, onPick) {
  let options = [];
  let active = 0;
  let isAsking = false;
  const list = h("ul", { role: "listbox", hidden: true });
  const draw = () => {
    const item = (label, index) =>
      h(
        "li",
        { role: "option", "aria-selected": index === active, onmousedown: (event) => event.preventDefault(), onclick: () => pick(label) },
        label.isNew ? `New species “${label.name}”…` : [label.name, " ", h("i.muted", label.scientific_name)],
      );
    show(list, options.map(item)).hidden = !options.length;
    input.setAttribute("aria-expanded", options.length > 0);
  };
  const pick = async (label) => {
    isAsking = Boolean(label.isNew);
    const labelId = label.isNew ? await askForNewLabel(label.name) : label.id;
    isAsking = false;
    input.focus();
    if (labelId) onPick(labelId);
    input.blur();
  };
  const search = () => {
    [options, active] = [input.value.trim() ? matches(input.value.trim()) : [], 0];
    draw();
  };
  const onkeydown = (event) => {
    const step = { ArrowDown: 1, ArrowUp: -1 }[event.key];
    if (step && options.length) active = (active + step + options.length) % options.length;
    else if (event.key === "Enter" && options.length) pick(options[active]);
    else if (event.key === "Escape") input.blur();
    else return;
    event.preventDefault();
    draw();
  };
  const onblur = (event) => {
    if (isAsking) event.stopImmediatePropagation(); // for the page, the choice is still being made
    input.value = "";
    search();
  };
  const input = h("input", {
    placeholder,
    role: "combobox",
    "aria-label": placeholder,
    autocomplete: "off",
    oninput: search,
    onkeydown,
    onblur,
  });
  return Object.assign(h(".picker", input, list), { input });
}
