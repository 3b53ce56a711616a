// Camera health findings in words, and the form that corrects a clock.

import { get } from "./api.js";
import { ask, field, h, plural, toast } from "./dom.js";
import { mutate } from "./mutation.js";

export const timeField = (label, name, value, more) =>
  field(label, { name, type: "datetime-local", step: 1, value, ...more });

export function describeFinding({ kind, starts, ends, files }) {
  const [from, to] = [starts, ends].map((time) => time?.slice(0, 10));
  return {
    clock_reset: `The clock jumped back to ${from} (${plural(files, "file")}).`,
    outside_dates: `Dated ${from} to ${to}, outside the deployment: ${plural(files, "file")}.`,
    silent: `Silent from ${from} to ${to}.`,
    stopped: `No photos from ${from} until collected on ${to}. If the camera failed, set its “Working until” date.`,
    outage: `No files from ${from} to ${to}, so those days do not count as effort.`,
    runaway: `${plural(files, "file")} on ${from}, nearly all blank.`,
    no_media: "No files within its dates.",
  }[kind];
}

export async function fixClock(deployment, site, done, shown, first, last, version) {
  version ??= (await get("deployments")).find((row) => row.id === deployment)?.version ?? "";
  const submit = async (values) => {
    const { moved_count } = await mutate("POST /api/deployments/{deployment}/clock", {
      params: { deployment },
      body: { ...values, version },
      refresh: done,
    });
    toast(`Moved the times of ${plural(moved_count, "file")}. You can undo it under Cameras.`);
  };
  ask(
    `Correct the clock at ${site}`,
    "Correct",
    submit,
    timeField("When the time shown here was", "shown", shown, { required: true }),
    timeField("it really was", "actual", null, { required: true }),
    h(
      "p.muted",
      "Only files now dated in this range are moved; leave it empty for all, and for files that you add to this folder later. The files themselves are not changed.",
    ),
    h(".fields", timeField("From", "first", first), timeField("To", "last", last)),
  );
}
