// The named animals. Each has a page of its own, under this one's address.

import { describeAnimal, formatDay, getAnimalAddress, showAnimal } from "../individuals/animal.js";
import { button, h, plural, show } from "../lib/dom.js";
import { filterBar, filters, latest } from "../lib/filters.js";
import { fetchJson } from "../lib/http.js";
import { portrait } from "../lib/observations.js";
import { tabs } from "../lib/tabs.js";

const FILTERS = ["species", "site", "since", "until"];

export default (main, signal, label, ...name) =>
  label ? showAnimal(main, signal, label, name.join("/")) : showAll(main);

async function showAll(main) {
  const list = h(".stack");
  let offset = 0;
  const tile = (animal) =>
    h(
      "a.tile.animal",
      { href: getAnimalAddress(animal) },
      animal.sightings.map(portrait),
      h(
        "p",
        h("strong", animal.name),
        h("br"),
        describeAnimal(animal),
        h("br"),
        animal.last_seen && h("span.muted", `Last seen ${formatDay(animal.last_seen)}`),
      ),
    );
  const turn = (to) => {
    offset = to;
    return load();
  };
  const load = latest(
    () => fetchJson("GET /api/individuals", { query: { ...filters(FILTERS), offset } }),
    ({ total, page_size: page, animals }) =>
      show(
        list,
        total
          ? h(".tiles", animals.map(tile))
          : h(
              "p.empty.muted",
              Object.keys(filters(FILTERS)).length ? "No named animal fits the filters." : "No animal has a name yet.",
              " Reviewers name them under Identify, or while reviewing.",
            ),
        total > 0 &&
          h(
            ".row",
            h("span.muted.grow", plural(total, "animal")),
            total > page && [
              button("Previous", () => turn(offset - page), { disabled: !offset }),
              button("Next", () => turn(offset + page), { disabled: offset + page >= total }),
            ],
            h("a", { href: "#/export" }, "Export capture histories"),
          ),
      ),
  );
  show(
    main,
    tabs("individuals"),
    filterBar(FILTERS, () => turn(0)),
    list,
  );
  await load();
}
