// Keeps a control from acting twice. dom.js applies this to every button, form and shortcut key.

let changeCount = 0;
let changeCountAtClick = 0;

/** Record that a request that changes data was sent, or that a dialog opened under the pointer. */
export function noteChangeStarted() {
  changeCount += 1;
}

/**
 * Call `action`, and disable `control` until the promise that it returns, if any, settles.
 *
 * This sets aria-disabled, as `disabled` would drop the focus and overwrite the page's own use of it.
 * @template Result
 * @param {Element | null | undefined} control
 * @param {() => Result} action
 * @returns {Result | undefined} undefined if `control` is disabled, and `action` was not called.
 */
export function runDisabled(control, action) {
  if (control?.ariaDisabled === "true") return undefined;
  const result = action();
  if (!(control && result instanceof Promise)) return result;
  control.ariaDisabled = "true";
  return /** @type {Result} */ (result.finally(() => control.removeAttribute("aria-disabled")));
}

/** @type {WeakMap<Function, number>} By pending key action, `changeCount` when it began. */
const pendingActions = new WeakMap();

/**
 * Call a shortcut key's `action`, unless its previous call changed data and has not finished.
 * @param {(event: KeyboardEvent) => unknown} action
 * @param {KeyboardEvent} event
 */
export async function runKeyAction(action, event) {
  if (changeCount > (pendingActions.get(action) ?? Infinity)) return;
  pendingActions.set(action, changeCount);
  try {
    await action(event);
  } finally {
    pendingActions.delete(action);
  }
}

/**
 * A quick server answers between the two clicks of a double click. The second would then hit whatever has been drawn
 * in the control's position: the next row's Remove, the next photo's Save, or a dialog's button.
 * @param {MouseEvent} event
 */
function ignoreSecondClick(event) {
  if (event.type === "mousedown" && event.detail === 1) changeCountAtClick = changeCount;
  if (event.detail !== 2 || changeCount === changeCountAtClick) return;
  event.preventDefault();
  event.stopImmediatePropagation();
}

addEventListener("mousedown", ignoreSecondClick, { capture: true });
addEventListener("click", ignoreSecondClick, { capture: true });
