// Place a skeleton's points on photos and on frames of videos, starting from a model's guesses.

import { askForSkeleton, askToDeleteSkeleton, askToEditSkeleton, reopenPage } from "../keypoints/skeleton-dialogs.js";
import { get, hasNoMedia } from "../lib/api.js";
import { button, choice, count, field, h, key, onKeys, plural, show, svg, toast } from "../lib/dom.js";
import { nothingYet } from "../lib/empty.js";
import { filterBar, filters } from "../lib/filters.js";
import { mutate } from "../lib/mutation.js";
import { dragAtOnce, guesses, SURE } from "../lib/points.js";
import { confirmDiscard, protectUnsaved } from "../lib/unsaved.js";
import { Stage } from "../review/stage.js";

const FILTERS = ["species", "site", "since", "until"];
// Not a whole number of strides, so that a walking animal is seen in varied postures.
const FRAME_STEP = 17;
const plain = (name) => name.toLowerCase().replace(/[\s_-]+/g, " ");

export default async function (main, signal, asked) {
  if (hasNoMedia())
    return show(main, nothingYet("Here you place points on animals, so that a model can learn their poses."));
  const { skeletons, packs, cow } = await get("keypoints");
  const skeleton = skeletons.find((one) => `${one.id}` === asked) ?? skeletons.at(-1);
  const add = button("New skeleton", () => askForSkeleton([{ name: "A cow, for lameness", points: cow }, ...packs]));
  if (!skeleton)
    return show(
      main,
      h(
        ".empty.stack",
        h("p", "To teach a model poses, first make a skeleton: the list of points to place on each animal."),
        h("p", add),
      ),
    );

  // A point is { place, sure }, or null where it is hidden or not yet placed.
  let [offset, frame, page, animals, animal, point, changed, loads] = [0, 0, null, [], 0, 0, false, 0];
  protectUnsaved(signal, () => changed);
  const blank = () => skeleton.points.map(() => null);
  const [body, tools, where] = [h(".review.keypoints"), h(".stack"), h(".stack")];
  const bones = svg("svg", { class: "bones", viewBox: "0 0 1 1", preserveAspectRatio: "none" });
  const stage = new Stage({
    // Two legs can be in one place, so a point that is still to place may go on top of another.
    choose: (seen) => (seen && (point == null || animals[animal][point]) ? select(...seen.at) : put(pressed)),
    move: (seen, [x, y]) => {
      [animal, point] = seen.at;
      put([x, y], 0);
    },
  });
  const sheet = stage.element.querySelector(".sheet");
  let pressed = null;
  sheet.firstChild.after(bones);
  dragAtOnce(stage);
  stage.element.ondblclick = null;
  stage.element.addEventListener("pointerdown", ({ clientX, clientY }) => {
    const { x, y, width, height } = sheet.getBoundingClientRect();
    pressed = [(clientX - x) / width, (clientY - y) / height];
  });
  const fits = (points) => skeleton.points.every((name) => points.map(plain).includes(plain(name)));
  const model = guesses(skeleton.name, fits, signal, () => changed || !page || showFrame(frame));

  function select(toAnimal, toPoint) {
    [animal, point] = [toAnimal, toPoint == null ? null : (toPoint + skeleton.points.length) % skeleton.points.length];
    redraw();
  }

  function put(place, step = 1) {
    if (point == null || place?.some((share) => share < 0 || share > 1)) return redraw();
    [animals[animal][point], changed] = [place && { place, sure: true }, true];
    // After the last point none is chosen, so that a stray click moves nothing.
    select(animal, point + step < skeleton.points.length ? point + step : null);
  }

  function addAnimal() {
    select(animals.push(blank()) - 1, 0);
  }

  function removeAnimal() {
    animals.splice(animal, 1);
    changed = true;
    if (animals.length) select(0, 0);
    else addAnimal();
  }

  function redraw() {
    const shown = animals.flatMap((own, of) =>
      own.map(
        (one, at) =>
          one && {
            id: `${of} ${at}`,
            at: [of, at],
            kind: !one.sure ? "vehicle" : of === animal ? "animal" : "human",
            label: skeleton.points[at],
            box: [...one.place, 0, 0],
          },
      ),
    );
    stage.show(page.file && { file: page.file, frame }, shown.filter(Boolean), `${animal} ${point}`);
    const line = (from, to) =>
      from && to && svg("line", { x1: from.place[0], y1: from.place[1], x2: to.place[0], y2: to.place[1] });
    show(
      bones,
      animals.map((own) => skeleton.bones.map(([from, to]) => line(own[from], own[to]))),
    );
    const entry = (name, at) => {
      const state = !animals[animal][at] ? "missing" : animals[animal][at].sure ? "placed" : "unsure";
      return button(name, () => select(animal, at), { class: state, title: state, "aria-pressed": at === point });
    };
    show(
      tools,
      point == null
        ? h("p", "That was the last point. Save, or drag any point to correct it.")
        : h("p", "Click ", h("strong", skeleton.points[point]), ", or drag any point. Pink ones are unsure guesses."),
      h(".point-list", skeleton.points.map(entry)),
      h(
        ".row",
        button(["Hidden", key("H")], () => put(null)),
        button("Add animal", addAnimal),
        button("Clear", removeAnimal, { title: "Remove this animal's points" }),
      ),
    );
  }

  async function showFrame(number) {
    const [saved, turn] = [page.frames[number], ++loads];
    [frame, changed] = [number, false];
    animals = saved?.map((own) => own.map((place) => place && { place, sure: true })) ?? [blank()];
    select(0, 0);
    showWhere();
    const guessed = saved ? [] : await model.guess(page.file, frame);
    // A slow guess must not land on another picture, or on points placed meanwhile.
    if (turn !== loads || changed || !guessed.length) return;
    animals = guessed.map((own) => {
      const byName = new Map(Object.entries(own).map(([name, found]) => [plain(name), found]));
      const found = skeleton.points.map((name) => byName.get(plain(name)));
      return found.map(([x, y, confidence]) => ({ place: [x, y], sure: confidence >= SURE }));
    });
    select(0, 0);
  }

  async function save() {
    const [places, turn] = [animals.map((own) => own.map((one) => one && one.place)), loads];
    try {
      await mutate("PUT /api/keypoints/{skeleton}/{media_id}", {
        params: { skeleton: skeleton.id, media_id: page.file.id },
        query: { frame, version: page.versions[frame], points_version: skeleton.points_version },
        body: places,
      });
    } catch (error) {
      if (error.code === "conflict") await showStored();
      throw error;
    }
    toast("Saved.");
    if (turn !== loads) return;
    changed = false;
    await (frame + FRAME_STEP < page.length
      ? openFile({ offset }, frame + FRAME_STEP)
      : openFile({ offset: offset + 1, skip_done: !page.frames[frame] }));
  }

  async function showStored() {
    const current = (await get("keypoints")).skeletons.find(({ id }) => id === skeleton.id);
    changed = false;
    if (current?.points_version === skeleton.points_version) await openFile({ offset }, frame);
    else reopenPage(skeleton.id);
  }

  function showWhere() {
    const turn = (title, step) =>
      button(title, () => load(offset + step), { disabled: offset + step < 0 || offset + step >= page.total });
    const go = async (number) =>
      (await confirmDiscard()) ? showFrame(Math.max(0, Math.min(Math.round(number) || 0, page.length - 1))) : showWhere();
    const done = Object.keys(page.frames).map((number) => [number, number]);
    const onchange = ({ target }) => go(Number(target.value));
    show(
      where,
      page.file?.video &&
        h(
          ".fields",
          field("Frame", { type: "number", min: 0, max: page.length - 1, value: frame, onchange }),
          button(`+${FRAME_STEP}`, () => go(frame + FRAME_STEP)),
          done.length > 0 && choice("Placed", [["", ""], ...done], frame, { onchange }),
        ),
      h(
        ".row",
        button(["Save and next", key("↵")], save, { class: "primary grow", disabled: !page.file }),
        turn("Back", -1),
        turn("Skip", 1),
      ),
      h("p.muted", `File ${count(offset + 1)} of ${count(page.total)}; ${plural(page.placed, "picture")} placed.`),
    );
  }

  async function load(to) {
    if (await confirmDiscard()) await openFile({ offset: to, skip_done: to == null });
  }

  async function openFile(position, toFrame = 0) {
    page = await get(`keypoints/${skeleton.id}`, { ...filters(FILTERS), ...position });
    [offset, changed] = [page.offset, false];
    if (!page.total) return show(body, h("p.empty.muted", "No photo or video fits the filters."));
    show(body, stage.element, h(".panel.card.stack", tools, where, model.element), h("p.file.muted", page.file?.name));
    await showFrame(toFrame);
  }

  const names = skeletons.map((one) => [one.id, one.name]);
  const onchange = ({ target }) => {
    location.assign(`#/keypoints/${target.value}`);
    target.value = skeleton.id; // the user may choose to stay
  };
  const manage = (title, open) =>
    button(title, async () => {
      if (!(await confirmDiscard())) return;
      if (changed) await showFrame(frame);
      await open(skeleton.id);
    });
  const actions = [add, manage("Edit skeleton", askToEditSkeleton), manage("Delete skeleton", askToDeleteSkeleton)];
  show(
    main,
    filterBar(FILTERS, () => load(), choice("Skeleton", names, skeleton.id, { onchange }), actions),
    body,
  );
  onKeys(signal, {
    h: () => put(null),
    Enter: () => page.file && save(),
    ArrowRight: () => select(animal, (point ?? -1) + 1),
    ArrowLeft: () => select(animal, (point ?? 0) - 1),
    "+": () => stage.zoomBy(1.5),
    "-": () => stage.zoomBy(1 / 1.5),
  });
  await model.ready;
  await load();
}
