// One walk: its skeleton, its traits against the herd's range, and the vet's score.

import { mayReview } from "../lib/api.js";
import { button, field, form, h, key, onKeys, percent, show, toast } from "../lib/dom.js";
import { mutate } from "../lib/mutation.js";
import { protectForm } from "../lib/unsaved.js";
import { player } from "./player.js";

export function showWalk(element, walk, signal, refresh) {
  const verdict = walk.refusal
    ? h("p.notice", `Not judged: ${walk.refusal}.`)
    : h(
        "p",
        h(walk.lame_probability >= 0.5 ? "strong.problem" : "strong", `${percent(walk.lame_probability)} likely lame`),
        walk.score != null && `, score ${walk.score.toFixed(1)}`,
        walk.favoured_leg && `. She seems to spare her ${walk.favoured_leg} leg`,
        ".",
      );
  const about = [
    walk.clip,
    walk.time && [", ", walk.time.slice(0, 16).replace("T00:00", "").replace("T", " ")],
    walk.strides && `, ${walk.strides} strides`,
  ];
  show(
    element,
    h(".row", verdict, h("span.muted", about)),
    h(
      ".walk",
      player(walk, walk.frame_rate, walk.favoured_leg, signal),
      !walk.refusal && h(".traits", walk.traits.map(gauge), h("p.muted", "The band holds eight sound walks in ten.")),
    ),
    mayReview() && scoring(walk, signal, refresh),
    walk.vet_score != null && h("p.muted", `${walk.reviewer} scored this walk ${walk.vet_score}.`),
  );
}

function gauge({ title, unit, value, usual: [low, high], beyond }) {
  const place = Math.min(98, Math.max(2, 35 + (30 * (value - low)) / (high - low || 1)));
  const hint = { title: `${value} ${unit}; usual ${low} to ${high}` };
  return [
    h(beyond ? "span.problem" : "span", hint, title),
    h(".gauge", hint, h(beyond ? "i.beyond" : "i", { style: { left: `${place}%` } })),
    h(beyond ? "span.problem" : "span.muted", value.toFixed(3)),
  ];
}

function scoring(walk, signal, refresh) {
  const save = async (score) => {
    const typed = element.elements.animal.value.trim();
    await mutate("POST /api/herd/reviews/{walk_id}", {
      params: { walk_id: walk.id },
      body: { score, animal: typed === walk.animal ? null : typed, after: walk.review_id },
      refresh,
    });
    toast("Saved");
  };
  const [lowest, highest] = walk.score_range;
  const grades = highest > 10 ? [] : Array.from({ length: highest - lowest + 1 }, (_, at) => lowest + at);
  onKeys(signal, Object.fromEntries(grades.map((grade) => [grade, () => save(grade)])));
  const scoreInput = { name: "score", type: "number", min: lowest, max: highest, step: "any", value: walk.vet_score };
  const element = form(
    ({ score }) => save(score == null ? null : Number(score)),
    h(
      ".fields",
      h(
        ".row",
        { role: "group", "aria-label": "Your score" },
        h("span", "Your score"),
        grades.map((grade) => button(`${grade}`, () => save(grade), { "aria-pressed": grade === walk.vet_score })),
      ),
      field(grades.length ? "Or between" : `From ${lowest} to ${highest}`, scoreInput),
      field("Cow", { name: "animal", size: 10, maxlength: 200, value: walk.animal }),
      h("button", "Save"),
      h("span.muted.keys", "Cows", key("j"), key("k"), " Walks", key("p"), key("n")),
    ),
  );
  return protectForm(signal, element);
}
