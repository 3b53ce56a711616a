// Protects unsaved work from a reload, Back, a link, or a move within the page.

import { ask, h } from "./dom.js";

/** @type {Set<() => boolean>} */
const checks = new Set();
const hasUnsavedWork = () => checks.values().some((isUnsaved) => isUnsaved());

addEventListener("beforeunload", (event) => {
  if (hasUnsavedWork() || document.querySelector("dialog form[data-edited]")) event.preventDefault();
});

/**
 * Ask before the user leaves while `isUnsaved()` is true, until the page's `signal` aborts.
 * @param {AbortSignal} signal
 * @param {() => boolean} isUnsaved
 */
export function protectUnsaved(signal, isUnsaved) {
  if (signal.aborted) return;
  checks.add(isUnsaved);
  signal.addEventListener("abort", () => checks.delete(isUnsaved));
}

/**
 * Protect what has been typed into `form`, from dom.js, since it was last submitted. Returns `form`.
 * @param {AbortSignal} signal
 * @param {HTMLElement} form
 */
export function protectForm(signal, form) {
  protectUnsaved(signal, () => form.isConnected && "edited" in form.dataset);
  return form;
}

/**
 * Resolve to true if there is no unsaved work, or the user agrees to discard it.
 * @returns {Promise<boolean>}
 */
export async function confirmDiscard() {
  if (!hasUnsavedWork()) return true;
  const { promise, resolve } = Promise.withResolvers();
  const dialog = ask("Discard your changes?", "Discard", () => resolve(true), h("p", "They have not been saved."));
  dialog.addEventListener("close", () => resolve(false));
  return promise;
}
