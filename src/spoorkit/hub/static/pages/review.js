// Review by event, least certain first. Every change is saved at once and can be undone.

import { hasNoMedia, isAdmin, mayReview, picture } from "../lib/api.js";
import { ask, button, count, field, h, key, onKeys, plural, show, toast, when } from "../lib/dom.js";
import { nothingYet } from "../lib/empty.js";
import { describeError } from "../lib/errors.js";
import { filterBar, filters } from "../lib/filters.js";
import { save, undo } from "../lib/observations.js";
import { picker } from "../lib/picker.js";
import { protectUnsaved } from "../lib/unsaved.js";
import { findingsOf, isEmpty, isOn, shotsOf, standing, summarise } from "../review/findings.js";
import { findingCard, keyHelp } from "../review/panel.js";
import { Queue } from "../review/queue.js";
import { Stage } from "../review/stage.js";

const FILTERS = ["species", "site", "since", "until"];
const STRIP_REACH = 20;

export default async function (main, signal, eventId) {
  if (hasNoMedia()) return show(main, nothingYet("Here you check the model's answers, one event at a time."));
  let queue, event, shots, shotIndex, chosenBox, chosenLabel, pendingBox;
  let steps = Promise.resolve();

  /** Keys can come faster than answers, so each action waits for the one before it. */
  const inTurn =
    (action) =>
    (...given) => {
      const step = steps.then(() => action(...given));
      steps = step.catch((error) => {
        draw(); // fields and boxes go back to what is stored
        const message = describeError(error);
        if (message) toast(message, true);
      });
      return steps;
    };
  /** An edit is for the event that was on screen when it was made. If another is by its turn, it is dropped. */
  const editing =
    (action) =>
    (...given) => {
      const shownId = event?.id;
      return inTurn(() => shownId && event?.id === shownId && mayReview() && action(...given))();
    };
  const rowsOf = (finding) => standing(event).filter((seen) => finding.rows.some((row) => row.origin === seen.origin));
  const chosen = () => {
    const box = standing(event).find((seen) => seen.origin === chosenBox);
    const findings = findingsOf(event);
    return box ? summarise([box]) : (findings.find((one) => one.first.label_id === chosenLabel) ?? findings[0]);
  };

  function open(next) {
    if (next?.id !== event?.id) stage.clear();
    event = next;
    [chosenBox, chosenLabel, stage.drawing] = [null, null, false];
    if (event) ({ shots, best: shotIndex } = shotsOf(event));
    stage.zoomBy(0);
    draw();
  }

  async function reload() {
    event = await queue.goTo(event.id);
    draw();
    recount();
  }

  /** Not awaited: the next key need not wait for it. */
  function recount() {
    queue.updateWaiting().then(drawWaiting);
  }

  async function reloadAfterConflict(error) {
    if (error.code === "conflict" && event) await reload();
    throw error;
  }

  /** Save, and choose the finding that the edits made or relabelled, so that the next key applies to it. */
  async function apply(edits) {
    if (!edits.length) return;
    const before = event.observations;
    await save(edits, event.id, reload);
    if (!edits[0].label) return;
    const origin = before.find((seen) => seen.id === edits[0].id)?.origin;
    const isNew = (seen) => !before.some((earlier) => earlier.origin === seen.origin);
    const edited = standing(event).find((seen) => (origin ? seen.origin === origin : isNew(seen)));
    if (!origin) chosenBox = null;
    chosenLabel = edited?.label_id;
    draw();
  }

  const set = (finding, changes) => finding && apply(rowsOf(finding).map(({ id }) => ({ id, ...changes })));

  function setCount(finding, number) {
    if (!finding || isEmpty(finding.first)) return null;
    const [whole, ...others] = rowsOf(finding).filter((seen) => !seen.media);
    if (chosenBox) return set(finding, { count: number });
    if (others.length) return toast("This event has several records of that species. Change them in the table.", true);
    const { sex, individual } = finding;
    return apply([
      {
        count: number,
        ...(whole ? { id: whole.id } : { event: event.id, label: finding.first.label_id, sex, individual }),
      },
    ]);
  }

  async function accept(changes = {}) {
    const rows = standing(event).filter((seen) => seen.status === "unreviewed" || changes.label);
    if (!changes.label && rows.length && standing(event).every((seen) => seen.kind === "unclassified")) {
      return toast("Say what is there first: S for a species, B for blank.");
    }
    if (rows.length) {
      const edits = rows.map((seen) => ({
        id: seen.id,
        ...(seen.kind === "unclassified" && { label: "blank" }),
        ...changes,
      }));
      await save(edits, event.id).catch(reloadAfterConflict);
    }
    queue.forget(event.id);
    const next = await queue.moveTo(queue.position + 1);
    if (!next) await queue.updateWaiting(); // the closing message depends on it
    open(next);
    return recount();
  }

  async function undoLast() {
    const id = await undo().catch(reloadAfterConflict);
    if (!id) return;
    open(await queue.goTo(id));
    recount();
  }

  async function step(by) {
    if (by > 0 ? event : queue.position) open(await queue.moveTo(queue.position + by));
  }

  function turn(by) {
    shotIndex = (shotIndex + by + shots.length) % shots.length;
    chosenBox = null;
    draw();
  }

  function chooseNext(by) {
    const findings = findingsOf(event);
    const index = findings.findIndex((one) => one.first.label_id === chosen()?.first.label_id);
    [chosenBox, chosenLabel] = [null, findings.at((index + by) % findings.length)?.first.label_id];
    draw();
  }

  const addHere = (label, box) =>
    apply([{ event: event.id, media: shots[shotIndex]?.file.id, frame: shots[shotIndex]?.frame, label, box }]);

  function drawn(box) {
    const finding = chosen();
    if (chosenBox) return set(finding, { box });
    // A whole-picture answer takes the box, so that one animal is not counted twice.
    const unboxed = finding?.rows.find((seen) => isOn(shots[shotIndex])(seen) && !seen.box && !isEmpty(seen));
    if (unboxed) return apply([{ id: unboxed.id, box }]);
    if (finding && !isEmpty(finding.first) && finding.first.kind !== "unknown")
      return addHere(finding.first.label_id, box);
    pendingBox = box;
    return another.input.focus();
  }

  const relabel = editing((label) => {
    const finding = chosen();
    if (!finding) return addHere(label);
    // One animal often gets several vague answers in a burst, so they all follow unless one was picked out.
    const vague = ({ first }) =>
      ["animal", "unknown"].includes(first.kind) &&
      /^\w+$/.test(first.scientific_name) &&
      first.status === "unreviewed";
    const others = chosenBox || chosenLabel ? [] : findingsOf(event).slice(1).filter(vague);
    return set({ rows: [finding, ...others].flatMap(({ rows }) => rows) }, { label });
  });
  const species = picker("Change species", relabel);
  const another = picker("Add a species", (label) => editing(addHere)(label, pendingBox));
  another.input.addEventListener("blur", () => {
    if (pendingBox) inTurn(draw)();
    pendingBox = undefined;
  });
  const stage = new Stage({
    choose: inTurn((seen) => {
      chosenBox = seen?.origin;
      draw();
    }),
    draw: editing(drawn),
    move: mayReview() && editing((seen, box) => set(summarise([seen]), { box })),
  });
  const cardActions = {
    choose: inTurn((finding) => {
      [chosenBox, chosenLabel] = [null, finding.first.label_id];
      draw();
    }),
    set: editing((finding, changes) =>
      set(finding, changes).catch((error) => {
        // The card goes back to what is stored, so the typed text is kept here.
        const input = field("Note", { name: "note", value: changes.note, maxlength: 5000 });
        if (error.code === "network" && changes.note)
          ask("The note was not saved", "Try again", (values) => set(finding, values), input);
        throw error;
      }),
    ),
    count: editing(setCount),
    reject: editing((finding) => set(finding, { reject: true })),
  };
  const light = h("input", {
    type: "range",
    min: 1,
    max: 6,
    step: 0.25,
    value: 1,
    "aria-label": "Brightness",
    oninput: () => (stage.brightness = light.value),
  });
  const toggleDrawing = editing(() => {
    stage.drawing = !stage.drawing && shots.length > 0;
    drawButton.setAttribute("aria-pressed", stage.drawing);
  });
  const viewing = (action) => inTurn(() => event && action());
  const onChosen = (changes) => editing(() => set(chosen(), changes));
  const act = {
    Enter: editing(() => accept()),
    b: editing(() => accept({ label: "blank" })),
    z: inTurn(undoLast),
    n: inTurn(() => step(1)),
    p: inTurn(() => step(-1)),
    "?": () => ask("Keys", "Close", () => {}, keyHelp()),
  };
  onKeys(signal, {
    ...act,
    z: () => void act.z(), // each press undoes one step, however quickly they come
    ...Object.fromEntries(
      [1, 2, 3, 4, 5, 6, 7, 8, 9].map((number) => [number, editing(() => setCount(chosen(), number))]),
    ),
    " ": act.Enter,
    s: () => species.input.focus(),
    a: () => another.input.focus(),
    i: () => cards.querySelector("[name=individual]")?.select(),
    h: () => relabel("human"),
    v: () => relabel("vehicle"),
    u: () => relabel("unknown"),
    f: onChosen({ sex: "female" }),
    m: onChosen({ sex: "male" }),
    x: onChosen({ reject: true }),
    Delete: onChosen({ reject: true }),
    d: toggleDrawing,
    ArrowLeft: viewing(() => turn(-1)),
    ArrowRight: viewing(() => turn(1)),
    ArrowUp: viewing(() => chooseNext(-1)),
    ArrowDown: viewing(() => chooseNext(1)),
    Escape: viewing(() => {
      [chosenBox, stage.drawing] = [null, false];
      draw();
    }),
    "+": () => stage.zoomBy(1.6),
    "=": () => stage.zoomBy(1.6),
    "-": () => stage.zoomBy(1 / 1.6),
    0: () => stage.zoomBy(0),
    l: () => (stage.brightness = light.value = light.value > 1 ? 1 : 3),
    o: () => stage.toggleBoxes(),
    k: () => stage.toggleVideo(),
  });

  const [heading, cards, strip] = [h("div"), h(".stack"), h(".strip")];
  const drawButton = button(["Draw", key("D")], toggleDrawing);
  const playButton = button(["Play", key("K")], () => stage.toggleVideo());
  const tools = h(
    ".row",
    strip,
    h("label", "Brightness", light),
    playButton,
    mayReview() && drawButton,
    button("Keys", act["?"], { class: "wide-only" }),
  );
  const actions = h(
    ".actions.stack",
    h(
      ".row",
      button(["Accept", key("Enter")], act.Enter, { class: "primary grow" }),
      button(["Blank", key("B")], act.b),
    ),
    h(
      ".row",
      button(["Back", key("P")], act.p, { class: "grow" }),
      button(["Skip", key("N")], act.n, { class: "grow" }),
      button(["Undo", key("Z")], act.z, { class: "grow" }),
    ),
  );
  const workspace = h(
    ".review",
    { hidden: true },
    stage.element,
    tools,
    h("aside.panel.card.stack", heading, mayReview() && species, cards, mayReview() && [another, actions]),
  );
  const againButton = button(
    "Go through them",
    inTurn(() => restart()),
  );
  const finished = h(
    ".empty.stack",
    { hidden: true },
    h("h1", "Nothing left to review"),
    h("p.muted", "Every event that fits the filters has been looked at or skipped."),
    h(".row", againButton, button(["Undo", key("Z")], act.z), isAdmin() && h("a.button", { href: "#/add" }, "Add a card")),
  );

  const waitingCount = h("span.muted");
  function drawWaiting() {
    const hasSkipped = queue?.waiting > 0;
    show(waitingCount, queue?.waiting != null && `${count(queue.waiting)} to go`);
    show(finished.firstChild, hasSkipped ? `${plural(queue.waiting, "event")} to go` : "Nothing left to review");
    againButton.hidden = !hasSkipped;
  }

  function draw() {
    [workspace.hidden, finished.hidden] = [!event, Boolean(event)];
    drawWaiting();
    if (!event) return;
    const [shot, finding] = [shots[shotIndex], chosen()];
    workspace.dataset.event = event.id;
    stage.show(shot, standing(event).filter(isOn(shot)), chosenBox && finding?.first.id);
    playButton.hidden = !shot?.file.video;
    drawButton.setAttribute("aria-pressed", stage.drawing);
    show(
      heading,
      h(".row", h("h2.grow", event.site), mayReview() && waitingCount),
      h(
        "p.muted",
        when(shot?.file.captured_at ?? event.starts),
        shots.length > 1 && ` · ${shotIndex + 1} of ${shots.length}`,
      ),
      shot && h("p.muted.file", shot.file.file),
      shot?.file.error && h("p.problem", shot.file.error),
    );
    const isChosen = (one) => one.first.label_id === finding?.first.label_id;
    const listed = chosenBox && finding ? [finding] : findingsOf(event);
    // Redrawing must not take away a field that is being typed in.
    const typing = cards.contains(document.activeElement) && document.activeElement.matches("input");
    if (!typing)
      show(
        cards,
        listed.map((one) => findingCard(one, { chosen: isChosen(one), oneBox: chosenBox }, cardActions)),
      );
    const onerror = ({ target }) => target.replaceWith(h("span", target.alt));
    const thumb = (one, index) =>
      Math.abs(index - shotIndex) <= STRIP_REACH &&
      button(
        h("img", { src: picture(one.file.id, "thumb", one.frame), alt: `${index + 1}`, loading: "lazy", onerror }),
        viewing(() => turn(index - shotIndex)),
        { "aria-pressed": index === shotIndex },
      );
    show(strip, shots.length > 1 && shots.map(thumb));
    const current = strip.querySelector("[aria-pressed=true]");
    if (current) strip.scrollLeft = current.offsetLeft - strip.offsetLeft - strip.clientWidth / 2;
  }

  async function restart(first) {
    const filtered = new Queue(mayReview() ? filters(FILTERS) : null, first);
    const next = await filtered.moveTo(0);
    queue = filtered;
    open(next);
  }
  const isTyped = (input) => input.value !== input.defaultValue;
  protectUnsaved(signal, () => [...cards.querySelectorAll("input:focus")].some(isTyped));
  show(main, mayReview() && filterBar(FILTERS, inTurn(restart)), workspace, finished);
  const opening = restart(Number(eventId) || undefined);
  steps = opening.catch(() => {});
  await opening;
}
