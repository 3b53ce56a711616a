// Lameness: the cows to check, and for each her trend, her walks and the vet's scores.

import { get, isAdmin } from "../lib/api.js";
import { button, card, count, h, onKeys, percent, plural, show } from "../lib/dom.js";
import { confirmDiscard } from "../lib/unsaved.js";
import { getCowName as nameOf, keepOrder, searchCows } from "../herd/cow-list.js";
import { packTools } from "../herd/packs.js";
import { trend } from "../herd/trend.js";
import { showWalk } from "../herd/walk.js";

const LISTED = 200;
const isLame = (cow) => cow.to_check;

export default async function (main, signal, asked) {
  const [summary, list, detail, head] = [h(".stack"), h(".cows"), h(".stack"), h(".stack")];
  const search = h("input", {
    type: "search",
    placeholder: "Find a cow",
    "aria-label": "Find a cow",
    oninput: drawList,
  });
  const side = h("section.card.stack", search, list);
  const both = h(".herd", side, h("section.card.stack", head, detail));
  let [herd, chosen, playing] = [null, Number(asked), new AbortController()];
  const current = () => herd.cows.find((cow) => cow.walks.some((walk) => walk.id === chosen));
  const matching = () => searchCows(herd.cows, search.value);

  async function load(previousOrder = []) {
    herd = await get("herd");
    herd.cows = keepOrder(herd.cows, previousOrder);
    both.hidden = !herd.walks;
    drawSummary();
    if (herd.walks) await openWalk(current() ? chosen : herd.cows[0].latest);
  }

  function drawSummary() {
    if (!herd.walks) {
      const hint = "Once videos or poses of cows walking past a camera have been scored, this lists the cows to check.";
      return show(summary, card("No walks yet", h("p.muted", hint)));
    }
    const reviewed = herd.cows.flatMap((cow) => cow.walks).filter((walk) => walk.vet_score != null).length;
    const judgedCount = herd.cows.filter((cow) => cow.is_judged).length;
    const unjudgedCount = herd.cows.length - judgedCount;
    const lame = `${count(herd.cows.filter(isLame).length)} of ${plural(judgedCount, "cow")} to check`;
    show(
      summary,
      h(
        ".row",
        h("h1", lame),
        unjudgedCount > 0 && h("strong", `${count(unjudgedCount)} more not judged`),
        h("p.muted", `${plural(herd.walks, "walk")}, ${count(reviewed)} scored by a vet`),
        h("a.button.last", { href: "/api/herd/report" }, "Download the report"),
      ),
      herd.is_unlike_training_herd &&
        h(
          "p.notice",
          "This herd is unlike the one that the pack learnt from, so its probabilities may be far off. Score a few walks, and calibrate the pack with them.",
        ),
    );
  }

  function drawList() {
    const [found, open] = [matching(), current()];
    const row = (cow) =>
      button(
        [
          h("strong", nameOf(cow)),
          h(
            isLame(cow) ? "strong.problem" : "span",
            cow.lame_probability == null ? "?" : percent(cow.lame_probability),
          ),
          cow.note
            ? h("span.notice", { title: cow.note }, cow.note)
            : h("span.muted", cow.lame_probability == null ? "Not judged" : cow.reasons.join(", ")),
          h(cow.trend === "worse" ? "span.problem" : "span.muted", cow.trend),
          cow.walks.length > 1 && trend(cow.walks),
        ],
        async () => {
          await choose(cow.latest);
          head.scrollIntoView({ block: "nearest" });
        },
        { "aria-pressed": cow === open },
      );
    const shown = found.filter((cow, at) => at < LISTED || cow === open);
    if (!found.length) return show(list, h("p.muted", "No cow has that name."));
    show(list, shown.map(row), found.length > shown.length && h("p.muted", "Search to find the others."));
  }

  async function choose(id) {
    if (await confirmDiscard()) await openWalk(id);
  }

  async function openWalk(id) {
    chosen = id;
    history.replaceState(null, "", `#/herd/${id}`);
    playing.abort();
    const mine = AbortSignal.any([signal, (playing = new AbortController()).signal]);
    const [walk, cow] = [await get(`herd/walks/${id}`), current()];
    if (mine.aborted) return;
    drawList();
    show(
      head,
      h(
        ".row",
        h("h2", cow.animal ? `Cow ${cow.animal}` : "Unknown cow"),
        h("span.muted", plural(cow.walks.length, "walk")),
      ),
      cow.walks.length > 1 && trend(cow.walks, { chosen, choose }),
    );
    showWalk(detail, { ...walk, ...walk.summary }, mine, () => load(herd.cows));
  }

  const step = (items, at, by, idOf) => items[at + by] && choose(idOf(items[at + by]));
  const nextCow = (by) => async () => {
    if (!herd.walks) return;
    await step(matching(), matching().indexOf(current()), by, (cow) => cow.latest);
    list.querySelector("[aria-pressed=true]")?.scrollIntoView({ block: "nearest" });
  };
  const nextWalk = (by) => () => {
    const walks = current()?.walks ?? [];
    return step(
      walks,
      walks.findIndex((walk) => walk.id === chosen),
      by,
      (walk) => walk.id,
    );
  };
  onKeys(signal, { j: nextCow(1), k: nextCow(-1), n: nextWalk(1), p: nextWalk(-1) });

  const tools = h("div");
  show(main, h(".herd-page.stack", summary, both, tools));
  await load();
  if (isAdmin()) await packTools(tools, () => herd, signal, () => load());
}
