// Errors as the user sees them.

/**
 * Return the text to show for `error`, or null for a cancelled action. A bug's own message goes only to the console.
 * @param {any} error
 * @param {HTMLFormElement} [form] Its label is used for the field that the server names.
 * @returns {string | null}
 */
export function describeError(error, form) {
  if (error?.name === "AbortError") return null;
  if (error?.name !== "Error") {
    console.error(error);
    return "Something went wrong on this page. Reload it and try again.";
  }
  const input = error.field && form?.elements.namedItem(error.field);
  const label = input?.labels?.[0]?.firstChild?.nodeValue;
  return label ? `“${label}” ${error.reason}.` : error.message;
}
