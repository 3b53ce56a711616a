// An event's pictures, and its observations gathered by label.

import { nameOf } from "../lib/observations.js";

export const standing = (event) =>
  event.observations.filter((seen) => seen.status !== "rejected" && seen.kind !== "error");
export const isEmpty = (seen) => ["blank", "unclassified"].includes(seen.kind);
export const isOn = (shot) => (seen) => seen.media === shot?.file.id && (seen.frame ?? shot.frame) === shot.frame;

/** Each photo, and each video frame with something in it, and which of them to show first. */
export function shotsOf(event) {
  const found = standing(event).filter((seen) => !isEmpty(seen));
  const shots = event.media.flatMap((file) => {
    if (!file.video) return [{ file, frame: null }];
    const frames = new Set(found.filter((seen) => seen.media === file.id).map((seen) => seen.frame ?? 0));
    return [...(frames.size ? frames : [0])].sort((a, b) => a - b).map((frame) => ({ file, frame }));
  });
  const clearest = found.toSorted((a, b) => (b.detection_score ?? 1) - (a.detection_score ?? 1))[0];
  return {
    shots,
    best: Math.max(
      0,
      shots.findIndex((shot) => clearest && isOn(shot)(clearest)),
    ),
  };
}

/** Blank frames are listed only when there is nothing else. */
export function findingsOf(event) {
  const all = standing(event);
  const rows = all.every(isEmpty) ? all : all.filter((seen) => !isEmpty(seen));
  const findings = [...Map.groupBy(rows, (seen) => seen.label_id).values()].map(summarise);
  return findings.sort(
    (a, b) => (a.first.kind === "unknown") - (b.first.kind === "unknown") || b.rows.length - a.rows.length,
  );
}

export function summarise(rows) {
  const whole = rows.filter((seen) => !seen.media);
  const total = (group) => group.reduce((sum, seen) => sum + (seen.count ?? 1), 0);
  const perFrame = [...Map.groupBy(rows, (seen) => `${seen.media}:${seen.frame}`).values()].map(total);
  const shared = (name) => (rows.every((seen) => seen[name] === rows[0][name]) ? rows[0][name] : null);
  return {
    rows,
    whole,
    first: rows.toSorted((a, b) => (b.score ?? 0) - (a.score ?? 0))[0],
    name: nameOf(rows[0]),
    // A count for the whole event wins; else it is the most that were seen at once.
    count: whole.length ? total(whole) : Math.max(...perFrame),
    sex: shared("sex"),
    individual: shared("individual"),
    note: rows.find((seen) => seen.note)?.note,
  };
}
