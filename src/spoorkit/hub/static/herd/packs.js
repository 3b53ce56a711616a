// For admins: score more walks, and learn from the vet's scores.

import { get } from "../lib/api.js";
import { card, choice, field, form, h, show } from "../lib/dom.js";
import { mutate } from "../lib/mutation.js";
import { watchTask } from "../lib/task.js";

const WAYS = [
  ["calibrate", "Calibrate the pack: a few scores will do"],
  ["train", "Train a new one: for a hundred or more"],
];
const NO_PACK = "No lameness pack is installed. Make one with spoorkit train lameness, then spoorkit models add.";

export async function packTools(element, currentHerd, signal, reload) {
  const [progress, buttons] = [h(".stack"), h("fieldset.herd-tools")];
  const watch = (whenDone) => watchTask("herd", progress, buttons, signal, whenDone);
  const refresh = async () => void (await reload().then(draw));
  const follow = () => void watch(refresh);
  const startScoring = (body) => mutate("POST /api/herd/packs/scoring", { body, refresh: follow });
  const startLearning = (body) => mutate("POST /api/herd/packs/learning", { body, refresh: follow });
  let known = null;

  async function draw() {
    const [names, herd] = [await get("herd/packs"), currentHerd()];
    const newest = (known && names.find((name) => !known.includes(name))) || herd.model?.split("@")[0];
    known = names;
    const packs = (required) => choice("Pack", names, newest, { name: "model", required });
    const scoring = form(
      startScoring,
      h(
        "p.muted",
        "Name a folder of pose files or videos on the computer that runs spoorkit, or none to score the project's walks again.",
      ),
      h(
        ".fields",
        field("Folder", { name: "path", size: 28 }),
        packs(true),
        field("Frames a second", { name: "fps", type: "number", min: 1, max: 1000, step: "any", placeholder: "from the files" }),
        h("button", "Score"),
      ),
    );
    const lameFrom = { name: "lame_from", type: "number", step: "any", required: true, value: herd.lame_from };
    const learning = form(
      startLearning,
      h("p.muted", "The scores given here make a new pack. Nothing changes until you score the walks with it."),
      h(
        ".fields",
        choice("How", WAYS, null, { name: "how" }),
        packs(false),
        field("Lame from", lameFrom),
        h("button", "Learn"),
      ),
    );
    show(
      buttons,
      card("Score walks", names.length ? scoring : h("p.notice", NO_PACK)),
      herd.walks > 0 && card("Learn from the vet's scores", learning),
    );
  }

  show(element, h(".stack", buttons, progress));
  await draw();
  await watch((await get("task")).state === "running" ? refresh : () => null);
}
