// Train on the reviews, see whether it beats the pack in use, and adopt it.

import { get, hasNoMedia, loadProject } from "../lib/api.js";
import { button, card, choice, count, form, h, percent, show, table } from "../lib/dom.js";
import { nothingYet } from "../lib/empty.js";
import { mutate } from "../lib/mutation.js";
import { watchTask } from "../lib/task.js";
import { createLabelsCard } from "../train/labels.js";

const EFFORTS = [
  ["quick", "Quick: about a minute"],
  ["full", "Full: about ten minutes"],
];
const VERDICTS = {
  better: "The new pack is better, by more than chance would explain.",
  worse: "The new pack is worse. Keep the current one.",
  unclear: "The difference could be chance. More reviews would settle it.",
};

export default async function (main, signal) {
  const labelsCard = await createLabelsCard();
  if (hasNoMedia()) {
    const emptyText = "Once you have reviewed some, a better model can learn from them.";
    return show(main, h(".narrow.stack", nothingYet(emptyText), labelsCard));
  }
  const [progress, result, start] = [h(".stack"), h("div"), h("button.primary", "Train")];
  const watch = () => watchTask("train", progress, start, signal, showTrial);

  const adopt = (trial) =>
    mutate("POST /api/training/adopt", {
      body: { model: trial.new.model },
      refresh: () => Promise.all([loadProject(), showTrial()]),
    });

  async function showTrial() {
    const trial = await get("training");
    if (!trial) return void show(result);
    const total = Object.values(trial.held_out).reduce((sum, number) => sum + number, 0);
    const overall = ({ accuracy, interval }) => [
      h("strong", percent(accuracy)),
      h("span.muted", ` (${interval.map(percent).join(" to ")})`),
    ];
    const rows = [
      ["All", count(total), overall(trial.current), overall(trial.new)],
      ...Object.entries(trial.held_out).map(([label, number]) => [
        label,
        count(number),
        ...[trial.current, trial.new].map((pack) => percent(pack.by_label[label] / number)),
      ]),
    ];
    const headings = ["Right answers", "Pictures", trial.current.model.split("@")[0], "New pack"];
    show(
      result,
      card(
        "On reviews that it did not learn from",
        h("p", VERDICTS[trial.verdict]),
        table(
          headings.map((heading, at) => [heading, (row) => row[at], at ? "number" : null]),
          rows,
        ),
        h(
          ".row",
          trial.adopted_as
            ? h("p.grow", `Adopted as ${trial.adopted_as}. Add offers it first. Devices keep their pack until you assign this one.`)
            : button("Adopt the new pack", () => adopt(trial), trial.verdict === "better" && { class: "primary" }),
          h("a.button", { href: "/api/training/report" }, "Download its report"),
        ),
      ),
    );
  }

  const models = (await get("models")).filter((pack) => pack.installed).map(({ name }) => name);
  const submit = (values) =>
    mutate("POST /api/training", { body: values, refresh: () => Promise.all([showTrial(), watch()]) });
  const options = form(
    submit,
    h(
      "p.muted",
      "Learns your species from the pictures that reviewers have checked. A quarter of the days are held out to compare it with the current pack. Nothing changes until you adopt it.",
    ),
    h(
      ".fields",
      choice("Current pack", models, models[0], { name: "model", required: true }),
      choice("Effort", EFFORTS, "quick", { name: "effort" }),
    ),
    models.length ? start : h("p.notice", "No pack is installed to compare it with. Add a card with a model first."),
  );
  show(main, h(".narrow.stack", card("Train from my reviews", options, progress), result, labelsCard));
  await Promise.all([showTrial(), watch()]);
}
