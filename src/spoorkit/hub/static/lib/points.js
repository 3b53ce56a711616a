// What placing keypoints and measuring prints share: dragging points, a pack's guesses, and training that pack.

import { get, isAdmin } from "./api.js";
import { choice, form, h, show } from "./dom.js";
import { mutate } from "./mutation.js";
import { watchTask } from "./task.js";

export const SURE = 0.5;
const EFFORTS = [
  ["quick", "Quick: about a minute"],
  ["full", "Full: about five minutes"],
];

/** Lets a point be dragged without first being chosen. */
export function dragAtOnce(stage) {
  const choose = ({ target }) => target.closest(".box")?.classList.add("chosen");
  stage.element.addEventListener("pointerdown", choose, { capture: true });
}

/** A choice among the installed packs whose points `fit`, and for admins the means to train one on `skeleton`. */
export function guesses(skeleton, fits, signal, onChange) {
  const [chooser, progress, start] = [h("div"), h(".stack"), h("button", "Train")];
  let [model, listed] = [null, null];

  async function list() {
    const names = (await get("keypoints")).packs.filter((pack) => fits(pack.points)).map((pack) => pack.name);
    const [before, fresh] = [model, listed && names.find((name) => !listed.includes(name))];
    [model, listed] = [fresh ?? model ?? names[0] ?? null, names];
    const onchange = ({ target }) => {
      model = target.value;
      target.blur();
      onChange();
    };
    const options = [...names, ["", "No guesses"]];
    show(chooser, names.length > 0 && choice("Guesses from", options, model, { onchange }));
    if (fresh && fresh !== before) onChange();
  }

  const watch = () => watchTask("keypoints", progress, start, signal, list);
  const submit = ({ effort }) =>
    mutate("POST /api/training/keypoints", { body: { skeleton, effort }, refresh: watch });
  const training = h(
    "details",
    h("summary", "Train on what is placed"),
    form(
      submit,
      h("p.muted", "After some twenty pictures, a model can guess the points for you to correct."),
      h(".fields", choice("Effort", EFFORTS, "quick", { name: "effort" }), start),
      progress,
    ),
  );
  return {
    element: h(".stack.guesses", chooser, isAdmin() && training),
    ready: list().then(() => isAdmin() && watch()),
    /** For each animal, [x, y, confidence] by the point's name. */
    guess: async (file, frame) => (model && file ? get(`keypoints/guess/${file.id}`, { model, frame }) : []),
  };
}
