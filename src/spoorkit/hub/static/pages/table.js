// All observations, as a table or a grid, with range selection and bulk edits.

import { get, hasNoMedia, mayReview } from "../lib/api.js";
import { ask, button, choice, count, field, h, key, onKeys, plural, show, table, toast, when } from "../lib/dom.js";
import { nothingYet } from "../lib/empty.js";
import { filterBar, filters, latest, setFilters, SHARED_FILTERS as FILTERS, values } from "../lib/filters.js";
import { mutate } from "../lib/mutation.js";
import {
  boxedThumbnail,
  eventLink,
  nameOf,
  save,
  scoreOf,
  SEXES,
  statusOf,
  thumbnail,
  undo,
  undoReview,
} from "../lib/observations.js";
import { picker } from "../lib/picker.js";

const PAGE = 60;

export default async function (main, signal) {
  if (hasNoMedia())
    return show(main, nothingYet("Every observation will be listed here, to filter and to edit many at once."));
  const view = { sort: "time", descending: false, offset: 0, limit: PAGE };
  const selected = new Set();
  let [rows, total, anchor] = [[], 0, 0];

  const load = latest(
    () => get("observations", { ...filters(FILTERS), ...view }),
    (answer) => {
      ({ rows, total } = answer);
      if (!rows.length && view.offset) return turnTo(0);
      selected.clear();
      return draw();
    },
  );
  const turnTo = (offset) => {
    view.offset = offset;
    main.scrollTop = 0;
    return load();
  };

  function select(index, { shiftKey, target }) {
    if (target.closest("a")) return;
    if (shiftKey) for (let at = Math.min(anchor, index); at <= Math.max(anchor, index); at++) selected.add(at);
    else if (!selected.delete(index)) selected.add(index);
    anchor = index;
    markSelection();
  }

  function selectAll(all) {
    selected.clear();
    if (all) rows.forEach((_, index) => selected.add(index));
    markSelection();
  }

  function markSelection() {
    list
      .querySelectorAll(".selectable")
      .forEach((item, index) => item.setAttribute("aria-selected", selected.has(index)));
    bulk
      .querySelectorAll(".needs-selection :is(button, input, select)")
      .forEach((control) => (control.disabled = !selected.size));
    show(chosenCount, selected.size ? `${selected.size} selected` : "Click to select; Shift-click for a range");
  }

  async function edit(changes) {
    if (!selected.size || !mayReview()) return;
    const edits = [...selected].map((index) => ({ id: rows[index].id, ...changes }));
    await save(edits, null, load);
    toast(`Saved ${plural(edits.length, "observation")}. Z undoes it.`);
  }

  const editDetails = () =>
    ask(
      `Edit ${plural(selected.size, "observation")}`,
      "Save",
      (given) => {
        const changes = Object.entries(given).filter(([, value]) => value?.trim());
        if (!changes.length) throw new Error("Fill in at least one field.");
        return edit(Object.fromEntries(changes));
      },
      h("p.muted", "Fields left empty stay as they are. Unclassified photos get the label “animal”."),
      field("Count", { name: "count", type: "number", min: 1 }),
      choice("Sex", SEXES, "", { name: "sex" }),
      field("Individual", { name: "individual", maxlength: 200 }),
    );

  const acceptByScore = () =>
    ask(
      "Accept by score",
      "Accept",
      async ({ min_score }) => {
        const { accepted } = await mutate("POST /api/reviews/accept", {
          body: { ...filters(FILTERS), min_score: Math.max(min_score, values.min_score || 0) },
          refresh: load,
          undo: undoReview(),
        });
        toast(`Accepted ${plural(accepted, "observation")}. Z undoes it.`);
      },
      h(
        "p.muted",
        "Confirms every unreviewed observation that fits the filters, on all pages. Unknowns stay, and none of it counts towards the model's accuracy.",
      ),
      field("Score from", {
        name: "min_score",
        type: "number",
        min: 0,
        max: 1,
        step: 0.01,
        value: 0.95,
        required: true,
      }),
    );

  const species = picker("Change species", (label) => edit({ label }));
  const act = {
    Enter: () => edit({}),
    x: () => edit({ reject: true }),
    b: () => edit({ label: "blank" }),
    z: () => undo().finally(load),
    a: () => selectAll(selected.size < rows.length),
  };
  onKeys(signal, {
    ...act,
    s: () => species.input.focus(),
    Escape: () => selectAll(false),
  });

  const [list, pager, chosenCount] = [h("div"), h(".row"), h("span.muted.grow.wide-only")];
  const gridButton = button("Grid", () => {
    setFilters({ grid: !values.grid });
    draw();
  });
  const acceptButton = button("Accept by score…", acceptByScore, { class: "for-all" });
  const bulk = h(
    ".bulk.row",
    gridButton,
    mayReview() && [
      button(["All", key("A")], act.a),
      h(
        ".needs-selection",
        button(["Confirm", key("Enter")], act.Enter),
        button(["Reject", key("X")], act.x),
        button(["Blank", key("B")], act.b),
        button("Edit…", editDetails),
        species,
      ),
      chosenCount,
      acceptButton,
      button(["Undo", key("Z")], act.z),
    ],
  );

  const selectable = (_, index) => mayReview() && { class: "selectable", onclick: (event) => select(index, event) };
  const sorter = (title, sort) =>
    button([title, view.sort === sort && (view.descending ? " ↓" : " ↑")], () => {
      Object.assign(view, { sort, descending: view.sort === sort && !view.descending });
      turnTo(0);
    });
  const link = (seen) => h("a", { href: eventLink(seen) }, nameOf(seen));

  function asTable() {
    const columns = [
      ["", thumbnail],
      [sorter("Label", "label"), link],
      [sorter("Score", "score"), scoreOf, "number"],
      [sorter("Status", "status"), statusOf],
      [sorter("Site", "site"), (seen) => seen.site],
      [sorter("Time", "time"), (seen) => when(seen.captured_at)],
      ["Count", (seen) => seen.count, "number wide-only"],
      ["Sex", (seen) => seen.sex, "wide-only"],
      ["Individual", (seen) => seen.individual, "wide-only"],
      ["File", (seen) => seen.error ?? seen.file ?? "whole event", "muted wide-only"],
    ];
    return h(".card.wrapping-rows", table(columns, rows, selectable));
  }

  function asGrid() {
    const tile = (seen, index) => {
      const caption = h(
        "figcaption",
        link(seen),
        seen.status === "unreviewed" ? h("span.muted", scoreOf(seen)) : statusOf(seen),
      );
      const element = h("figure", selectable(seen, index), boxedThumbnail(seen), caption);
      element.classList.add("tile");
      return element;
    };
    return h(".tiles", rows.map(tile));
  }

  function draw() {
    show(
      list,
      rows.length ? (values.grid ? asGrid() : asTable()) : h("p.empty.muted", "No observations fit these filters."),
    );
    show(
      pager,
      h(
        "span.muted.grow",
        total > 0 && `${count(view.offset + 1)}–${count(view.offset + rows.length)} of ${count(total)}`,
      ),
      button("Previous", () => turnTo(view.offset - PAGE), { disabled: !view.offset }),
      button("Next", () => turnTo(view.offset + PAGE), { disabled: view.offset + PAGE >= total }),
    );
    gridButton.setAttribute("aria-pressed", Boolean(values.grid));
    // It accepts unreviewed observations, which this filter would hide.
    acceptButton.hidden = Boolean(values.status) && values.status !== "unreviewed";
    markSelection();
  }

  show(
    main,
    filterBar(FILTERS, () => turnTo(0)),
    bulk,
    list,
    pager,
  );
  await load();
}
