// The dialogs that name, rename and merge individuals.

import { ask, choice, field, h, plural, show, toast } from "../lib/dom.js";
import { fetchJson } from "../lib/http.js";
import { mutate } from "../lib/mutation.js";
import { portrait, undoReview } from "../lib/observations.js";

/** @import { AnimalDetailResponse, AnimalNameResponse } from "api-types" */
/** @typedef {{ label_id: number, name: string }} AnimalKey */

/** @param {AnimalKey} animal */
export const fetchAnimal = ({ label_id, name }) =>
  fetchJson("GET /api/individuals/{label}", { params: { label: label_id }, query: { name } });

/** @param {AnimalDetailResponse} animal */
const getReference = ({ label_id, name, version }) => ({ label_id, name, version });

/**
 * @param {string} title
 * @param {object} attributes Of the name's input.
 * @param {(name: string) => Promise<unknown>} save
 * @param {HTMLElement} [extra]
 */
function askForName(title, attributes, save, extra) {
  const input = field("Name", { name: "name", required: true, maxlength: 200, autocomplete: "off", ...attributes });
  ask(title, "Save", (/** @type {{ name: string }} */ { name }) => save(name), input, extra);
  input.querySelector("input").select();
}

/**
 * @param {string} suggestedName
 * @param {(name: string) => Promise<unknown>} save
 */
export const askForNewName = (suggestedName, save) => askForName("New animal", { value: suggestedName }, save);

/**
 * @param {string} model
 * @param {(name: string) => Promise<unknown>} save
 */
export async function askForKnownName(model, save) {
  // The dialog opens before the names load, or the letters typed meanwhile would act as shortcuts.
  const options = h("datalist", { id: "known-names" });
  askForName("Which known animal is it?", { list: options.id }, save, options);
  const [animals, galleryNames] = await Promise.all([
    fetchJson("GET /api/individuals/names"),
    fetchJson("GET /api/identify/gallery", { query: { model } }),
  ]);
  const names = new Set([...animals.map((animal) => animal.name), ...galleryNames]);
  show(
    options,
    [...names].map((value) => h("option", { value })),
  );
}

/**
 * @param {AnimalDetailResponse} animal
 * @param {(animal: AnimalKey) => Promise<unknown>} load Draws an animal's page.
 */
export function askToRename(animal, load) {
  /** @param {string} name */
  const rename = async (name) => {
    const stored = await mutate("POST /api/individuals/rename", {
      body: { animal: getReference(animal), name },
      undo: undoReview(animal),
    }).catch(async (error) => {
      if (error.code === "conflict") await load(animal);
      throw error;
    });
    toast(`Renamed to ${stored.name}.`);
    await load(stored);
  };
  askForName(`Rename ${animal.name}`, { value: animal.name }, rename);
}

/**
 * Ask which other individual is the same animal as `target`, show its photos, and merge it into `target`.
 * @param {AnimalDetailResponse} target
 * @param {(animal: AnimalKey) => Promise<unknown>} load Draws an animal's page.
 */
export async function askToMerge(target, load) {
  /** @param {AnimalNameResponse} animal */
  const isSameLabel = (animal) => Number(animal.label_id === target.label_id);
  const others = (await fetchJson("GET /api/individuals/names"))
    .filter((animal) => !isSameLabel(animal) || animal.name !== target.name)
    .toSorted((a, b) => isSameLabel(b) - isSameLabel(a));
  if (!others.length) return toast("There is no other named animal to merge.");
  const preview = h(".stack.merge-preview");
  /** @type {AnimalDetailResponse | null} The one in the preview. */
  let source = null;

  /** @param {{ target: HTMLSelectElement }} event */
  const onchange = async ({ target: select }) => {
    const value = select.value;
    source = null;
    show(preview);
    const animal = value && (await fetchAnimal(others[Number(value)]));
    if (!animal || select.value !== value) return;
    source = animal;
    const labelNote = animal.label_id !== target.label_id && ` It is labelled ${animal.label}, not ${target.label}.`;
    show(
      preview,
      drawPortraits(target),
      drawPortraits(animal),
      h("p", `${animal.name} will be called ${target.name}.`, labelNote, " You can undo this."),
    );
  };
  const merge = async () => {
    if (!source) throw new Error("Choose an animal, and wait for its photos.");
    const { name } = source;
    const stored = await mutate("POST /api/individuals/merge", {
      body: { source: getReference(source), target: getReference(target) },
      undo: undoReview(target),
      refresh: () => load(target),
    });
    toast(`Merged ${name} into ${stored.name}.`);
  };
  const options = [["", "Choose…"], ...others.map(({ name, label }, index) => [index, `${name} (${label})`])];
  ask(
    `Merge into ${target.name}`,
    "Merge",
    merge,
    choice("The same animal", options, "", { required: true, onchange }),
    preview,
  );
}

/** @param {AnimalDetailResponse} animal */
const drawPortraits = (animal) =>
  h(
    "div",
    h("p", h("strong", animal.name), ` · ${plural(animal.event_count, "event")}`),
    h(".portraits", animal.sightings.slice(0, 3).map(portrait)),
  );
