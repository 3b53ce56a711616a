// Building the page. Text only ever goes in as text nodes, so a label can never become markup.

import { noteChangeStarted, runDisabled, runKeyAction } from "./controls.js";
import { describeError } from "./errors.js";

export function h(selector, ...contents) {
  const [tag, ...classes] = selector.split(".");
  const element = document.createElement(tag || "div");
  element.classList.add(...classes);
  return fill(element, contents);
}

export function svg(tag, ...contents) {
  return fill(document.createElementNS("http://www.w3.org/2000/svg", tag), contents);
}

/** Replace an element's children, leaving out null and false. */
export function show(element, ...children) {
  element.replaceChildren();
  return fill(element, children);
}

function fill(element, contents) {
  for (const item of contents.flat(Infinity)) {
    if (item?.constructor === Object) setAttributes(element, item);
    else if (item != null && item !== false) element.append(item);
  }
  return element;
}

function setAttributes(element, attributes) {
  for (const [name, value] of Object.entries(attributes)) {
    if (name === "onclick" && element.tagName === "BUTTON")
      element.addEventListener("click", (event) => runDisabled(element, () => value?.(event)));
    else if (name.startsWith("on")) element.addEventListener(name.slice(2), value);
    else if (name === "style") Object.assign(element.style, value);
    else if (name.startsWith("aria-")) element.setAttribute(name, value);
    else if (value != null && value !== false) element.setAttribute(name, value === true ? "" : value);
  }
}

export const button = (label, onclick, ...more) => h("button", { type: "button", onclick }, label, more);
export const key = (name) => [" ", h("kbd", { "aria-hidden": true }, name)];
export const field = (label, attributes) => h("label", label, h("input", attributes));
export const checkbox = (label, attributes) => h("label", h("input", { type: "checkbox" }, attributes), label);
export const card = (title, ...contents) => h("section.card.stack", h("h2", title), contents);

/** Each of `options` is a [value, text] pair, or a name that is both. */
export function choice(label, options, current, attributes) {
  const items = options
    .map((option) => (Array.isArray(option) ? option : [option, option]))
    .map(([value, text]) => h("option", { value, selected: `${value}` === `${current ?? ""}` }, text));
  return h("label", label, h("select", { "aria-label": label }, attributes, items));
}

/** `columns` are [heading, cell of a row, class] triples. */
export function table(columns, rows, rowAttributes = () => null) {
  const cell = (tag, content, kind, heading) =>
    h(tag, { class: kind, "data-label": (typeof heading === "string" && heading) || null }, content);
  const head = h(
    "tr",
    columns.map(([heading, , kind]) => cell("th", heading, kind)),
  );
  const body = rows.map((row, index) =>
    h(
      "tr",
      rowAttributes(row, index),
      columns.map(([heading, read, kind]) => cell("td", read(row), kind, heading)),
    ),
  );
  return h("div.scroll", h("table", h("thead", head), h("tbody", body)));
}

/** A form that hands its values to `submit`, with empty fields as null, and shows what that throws. */
export function form(submit, ...contents) {
  const problem = h("p.problem", { role: "alert", hidden: true });
  const onsubmit = (event) => {
    event.preventDefault();
    runDisabled(event.submitter ?? element.querySelector("button:not([type=button])"), submitValues);
  };
  const submitValues = async () => {
    const read = (input) => (input.type === "checkbox" ? input.checked : (input.files?.[0] ?? (input.value || null)));
    const named = [...element.elements].filter((input) => input.name);
    problem.hidden = true;
    try {
      await submit(Object.fromEntries(named.map((input) => [input.name, read(input)])), element);
      delete element.dataset.edited;
    } catch (error) {
      const message = describeError(error, element);
      show(problem, message).hidden = !message;
      if (message && !element.isConnected) toast(message, true);
      else if (message) problem.scrollIntoView({ block: "nearest" });
    }
  };
  const element = h("form.stack", { onsubmit, oninput: () => (element.dataset.edited = "") }, contents, problem);
  return element;
}

export function ask(title, action, submit, ...contents) {
  const buttons = h(
    ".row",
    h("button.primary", action),
    button("Cancel", () => dialog.close()),
  );
  const done = async (values) => {
    try {
      await submit(values);
    } catch (error) {
      if (error.code !== "conflict") throw error;
      toast(error.message, true); // the dialog holds an outdated version, so saving it again could never succeed
    }
    dialog.close();
  };
  const dialog = h("dialog", { onclose: () => dialog.remove() }, form(done, h("h2", title), contents, buttons));
  document.body.append(dialog);
  dialog.showModal();
  noteChangeStarted();
  return dialog;
}

let toastTimer;
export function toast(message, failed = false) {
  const element = show(document.getElementById("toast"), message);
  element.hidden = false;
  element.classList.toggle("failed", failed);
  clearTimeout(toastTimer);
  toastTimer = setTimeout(() => (element.hidden = true), failed ? 8000 : 2500);
}

/** Run `actions[key]` on a key press outside text fields, until `signal` aborts. */
export function onKeys(signal, actions) {
  const listener = (event) => {
    const name = event.key.length === 1 ? event.key.toLowerCase() : event.key;
    const typing = event.target.closest("input:not([type=range], [type=checkbox]), select, dialog");
    const activating = ["Enter", " "].includes(name) && event.target.matches("button:focus-visible, a, summary");
    const browsers = event.altKey || ((event.ctrlKey || event.metaKey) && name !== "z");
    // A held key must not accept event after event unseen.
    const held = event.repeat && !name.startsWith("Arrow");
    if (typing || activating || browsers || !actions[name]) return;
    event.preventDefault();
    if (!held) runKeyAction(actions[name], event);
  };
  document.addEventListener("keydown", listener, { signal });
}

export const count = (number) => number.toLocaleString("en");
export const plural = (number, noun, nouns = `${noun}s`) => `${count(number)} ${number === 1 ? noun : nouns}`;
export const percent = (share) => `${Math.round(100 * share)}%`;
/** The camera's own clock, as it is. A Date would move it to the browser's time zone. */
export const when = (iso) =>
  h(
    "time",
    iso
      ?.replace("T", " ")
      .replace("+00:00", " UTC")
      .replace(/[+-]\d\d:\d\d$/, "") ?? "no time",
  );
