// A survey's finds as a sheet of crops, least sure first. A click rejects one, and another counts it again.

import { get, mayReview } from "../lib/api.js";
import { button, h, show } from "../lib/dom.js";
import { createCrop, describeFind, toggleRejected } from "../map/find-editor.js";
import { totalsOf } from "../map/surveys.js";

const PAGE = 120;

export default async function (main, signal, id) {
  const current = async () => (await get("surveys")).find((one) => `${one.id}` === id);
  const survey = await current();
  if (!survey) return show(main, h("p.empty", "There is no such survey. ", h("a", { href: "#/map" }, "Open the map")));
  const [totals, sheet] = [h("div", totalsOf(survey)), h(".crops")];
  const more = button("Show more", addPage, { hidden: true });

  async function addPage() {
    const finds = await get(`surveys/${id}/finds`, { offset: sheet.children.length, limit: PAGE });
    sheet.append(...finds.map(tile));
    more.hidden = finds.length < PAGE;
  }

  function tile(find) {
    const refresh = async () => {
      const [stored, updated] = await Promise.all([get(`finds/${find.id}`), current()]);
      find = stored;
      element.setAttribute("aria-pressed", find.rejected);
      show(totals, totalsOf(updated));
    };
    const element = button([createCrop(find), h("span", describeFind(find))], () => toggleRejected(find, refresh), {
      disabled: !mayReview(),
      class: "crop",
      "aria-pressed": find.rejected,
    });
    return element;
  }

  const help = h("p.muted", "The least sure come first. Click a false find to reject it, and again to undo that. Add missed ones on the map.");
  const heading = h(".row", h("h1.grow", survey.name), h("a", { href: "#/map" }, "Back to the map"));
  show(main, h("section.card.stack", heading, totals, help, sheet, more));
  await addPage();
}
