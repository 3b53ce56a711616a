// Click a footprint's landmarks, and points on the ruler beside it.

import { get, hasNoMedia } from "../lib/api.js";
import { button, choice, count, field, form, h, key, onKeys, show, toast } from "../lib/dom.js";
import { nothingYet } from "../lib/empty.js";
import { filterBar, filters, latest } from "../lib/filters.js";
import { fetchJson } from "../lib/http.js";
import { mutate } from "../lib/mutation.js";
import { SEXES } from "../lib/observations.js";
import { dragAtOnce, guesses, SURE } from "../lib/points.js";
import { tabs } from "../lib/tabs.js";
import { confirmDiscard, protectUnsaved } from "../lib/unsaved.js";
import { Stage } from "../review/stage.js";

const FILTERS = ["species", "site", "since", "until"];
// Far apart, and the fourth off both arms of an L: otherwise the perspective amplifies each slip of a click.
const READINGS = [
  [1, 0],
  [10, 0],
  [0, 10],
  [10, 10],
];
const MAX_CLICK_ERROR = 0.02;
const FEET = [["", "–"], "left hind", "right hind", "left front", "right front"];
const HINTS = {
  ruler: 
    "Click two marks far apart on the ruler, and check their readings. For a slanted photo, add one on its other arm, or four corners of a frame.",
  landmarks: "Click the landmarks, in the same order on every print.",
  move: "Drag a point to move it, or the photo to pan. Pink points are unsure guesses.",
};

export default async function (main, signal) {
  if (hasNoMedia())
    return show(main, tabs("measure"), nothingYet("Here you click the landmarks of footprints, to measure them."));
  let [offset, page, marks, mode, chosen, changed] = [0, null, null, "ruler", null, false];
  let readings = JSON.parse(localStorage.getItem("ruler")) ?? READINGS.slice(0, 2);
  let names = null;
  protectUnsaved(signal, () => changed || names?.dataset.edited != null);
  const unsure = new WeakSet();
  const [body, tools, fit] = [h(".review.measure"), h(".stack"), h("p")];
  const stage = new Stage({
    draw: ([x, y]) => {
      if (mode === "landmarks") marks.landmarks.push([x, y]);
      else marks.ruler.push({ place: [x, y], cm: [...(readings[marks.ruler.length] ?? READINGS[marks.ruler.length] ?? [0, 0])] });
      if (mode === "ruler" && marks.ruler.length >= readings.length)
        mode = marks.landmarks.length ? "move" : "landmarks";
      edited();
    },
    choose: (point) => {
      chosen = point?.id;
      redraw();
    },
    move: ({ place }, [x, y]) => {
      place.splice(0, 2, x, y);
      unsure.delete(place);
      edited();
    },
  });
  dragAtOnce(stage);
  const areLandmarks = (points) => points.every((name, at) => name === `landmark ${at + 1}`);
  const model = guesses("footprints", areLandmarks, signal, () => changed || !page || load(offset));
  const asSent = () => {
    const image = stage.element.querySelector("img");
    return { ...marks, trail: marks.trail ?? "", aspect: image.naturalWidth / image.naturalHeight || marks.aspect };
  };
  const check = latest(
    () =>
      marks.ruler.length < 2
        ? {}
        : fetchJson("POST /api/footprints/preview", { body: asSent() }).catch((error) => ({ problem: error.message })),
    ({ corrected, span_cm, click_error, problem }) => {
      const isFragile = click_error > MAX_CLICK_ERROR;
      fit.className = problem || isFragile ? "problem" : "muted";
      show(
        fit,
        problem,
        corrected && `Corrected: ${corrected}.`,
        span_cm > 0 && ` The landmarks span ${span_cm.toFixed(1)} cm.`,
        isFragile &&
          ` A slip of a pixel on the ruler changes that by ${Math.round(100 * click_error)}%: use fewer ruler points, farther apart.`,
      );
    },
  );
  const edited = () => {
    changed = true;
    redraw();
  };
  const setMode = (wanted) => {
    mode = wanted;
    redraw();
  };
  const removeLast = () => {
    (mode === "ruler" || !marks.landmarks.length ? marks.ruler : marks.landmarks).pop();
    edited();
  };
  const clear = () => {
    [marks.landmarks, mode] = [[], "landmarks"];
    edited();
  };

  function redraw() {
    const point = (kind, label, place) => ({ id: label, kind, label, place, box: [...place, 0, 0] });
    const points = [
      ...marks.ruler.map((one, at) => point("human", `R${at + 1}`, one.place)),
      ...marks.landmarks.map((place, at) => point(unsure.has(place) ? "vehicle" : "animal", `${at + 1}`, place)),
    ];
    stage.drawing = mode !== "move";
    stage.show(page.file && { file: page.file }, points, mode === "move" ? chosen : null);
    const reading = (one, at, axis) =>
      h("input", {
        type: "number",
        step: "any",
        value: one.cm[axis],
        "aria-label": `R${at + 1} ${["along", "up"][axis]}, cm`,
        oninput: ({ target }) => {
          one.cm[axis] = Number(target.value);
          changed = true;
          check();
        },
      });
    const tool = (name, title) => button(title, () => setMode(name), { "aria-pressed": mode === name });
    show(
      tools,
      h(
        ".row",
        tool("ruler", "Ruler"),
        tool("landmarks", `Landmarks (${marks.landmarks.length})`),
        tool("move", "Move"),
      ),
      h("p.muted", HINTS[mode]),
      marks.ruler.length > 0 &&
        h(
          ".readings",
          h("span"),
          h("span.muted", "Along, cm"),
          h("span.muted", "Up, cm"),
          marks.ruler.map((one, at) => [h("span", `R${at + 1}`), reading(one, at, 0), reading(one, at, 1)]),
        ),
      h(
        ".row",
        button(["Remove the last point", key("Z")], removeLast),
        marks.landmarks.length > 0 && button("Clear", clear, { title: "Remove every landmark" }),
      ),
    );
    check();
  }

  async function submit(values) {
    const typed = Object.fromEntries(Object.entries(values).map(([name, value]) => [name, value ?? ""]));
    const [saved, savedPage] = [{ ...asSent(), ...typed }, page];
    try {
      await mutate("PUT /api/footprints/{media_id}", {
        params: { media_id: page.file.id },
        query: { version: page.version },
        body: saved,
      });
    } catch (error) {
      if (error.code === "conflict") await openPhoto({ offset });
      throw error;
    }
    if (saved.ruler.length > 1) {
      readings = saved.ruler.map((one) => one.cm);
      localStorage.setItem("ruler", JSON.stringify(readings));
    }
    toast("Saved.");
    if (page !== savedPage) return;
    // Someone who goes back over measured photos wants each of them in turn.
    const wasMeasured = page.marks != null;
    [changed, marks] = [false, saved];
    await openPhoto({ offset: offset + 1, skip_done: !wasMeasured });
  }

  async function load(to) {
    if (await confirmDiscard()) await openPhoto({ offset: to, skip_done: to == null });
  }

  async function openPhoto(position) {
    page = await get("footprints", { ...filters(FILTERS), ...position });
    [offset, changed] = [page.offset, false];
    // A trail's prints come one after another, so its names carry over.
    marks = page.marks ?? { aspect: 1, ...marks, ruler: [], landmarks: [] };
    mode = marks.ruler.length ? "move" : "ruler";
    names = null;
    if (!page.total) return show(body, h("p.empty.muted", "No photo fits the filters."));
    const turn = (title, step) =>
      button(title, () => load(offset + step), { disabled: offset + step < 0 || offset + step >= page.total });
    names = form(
      submit,
      h(
        ".fields",
        field("Trail", { name: "trail", maxlength: 200, value: marks.trail, placeholder: "its event" }),
        choice("Foot", FEET, marks.foot, { name: "foot" }),
        field("Individual, if known", { name: "individual", maxlength: 200, value: marks.individual }),
        choice("Sex", SEXES, marks.sex, { name: "sex" }),
      ),
      h(".row", h("button.primary.grow", { disabled: !page.file }, "Save and next"), turn("Back", -1), turn("Skip", 1)),
    );
    const where = h(
      "p.muted",
      `Photo ${count(offset + 1)} of ${count(page.total)}; ${count(page.measured)} measured. `,
      h("a", { href: "#/export" }, "Export the table"),
    );
    show(
      body,
      stage.element,
      h(".panel.card.stack", tools, fit, names, where, model.element),
      h("p.file.muted", page.file?.name),
    );
    redraw();
    if (!page.marks) await propose(marks);
  }

  async function propose(own) {
    const [guessed] = await model.guess(page.file);
    // A slow guess must not land on another photo, or among landmarks placed meanwhile.
    if (!guessed || own !== marks || marks.landmarks.length) return;
    for (const [x, y, confidence] of Object.values(guessed)) {
      marks.landmarks.push([x, y]);
      if (confidence < SURE) unsure.add(marks.landmarks.at(-1));
    }
    if (mode === "landmarks") mode = "move";
    redraw();
  }

  show(
    main,
    tabs("measure"),
    filterBar(FILTERS, () => load()),
    body,
  );
  onKeys(signal, { z: removeLast, "+": () => stage.zoomBy(1.5), "-": () => stage.zoomBy(1 / 1.5) });
  await model.ready;
  await load();
}
