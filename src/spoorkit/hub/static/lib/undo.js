// The undo history. Each visit to a page starts a new one, so that Undo never changes what is not on screen.

import { toast } from "./dom.js";
import { ApiError } from "./http.js";

/** @type {(() => Promise<unknown>)[]} */
let history = [];

export const getUndoHistory = () => history;

export function resetUndoHistory() {
  history = [];
}

/**
 * Undo the page's latest change, and return what its `undo` option returned.
 *
 * The step stays in the history if trying again can succeed, and leaves it if the server has refused it for good.
 * @returns {Promise<any>}
 */
export async function undoLastChange() {
  const steps = history;
  const step = steps.at(-1);
  if (!step) return toast("Nothing to undo.");
  const removeStep = () => steps.includes(step) && steps.splice(steps.indexOf(step), 1);
  try {
    const result = await step();
    removeStep();
    toast("Undone.");
    return result;
  } catch (error) {
    if (error instanceof ApiError && ["conflict", "refused", "not_found"].includes(error.code)) removeStep();
    throw error;
  }
}
