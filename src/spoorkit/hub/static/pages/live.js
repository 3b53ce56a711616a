// Captures from devices and phones, as they arrive.

import { get, project } from "../lib/api.js";
import { h, show, when } from "../lib/dom.js";
import { candidates, fieldTabs, keepPolling, staleNotice } from "../lib/field.js";
import { boxedThumbnail, eventLink, nameOf, scoreOf } from "../lib/observations.js";

const POLL_MS = 250;
const ORIGINAL = { coming: "Original on its way", stays: "Picture kept on the device" };
const NO_PICTURE = { ...ORIGINAL, here: "Hidden until it has been checked for people" };

function tile(capture) {
  return h(
    "a.tile.capture",
    { href: eventLink(capture) },
    h(".frame", capture.has_picture ? boxedThumbnail(capture) : h("p", NO_PICTURE[capture.original])),
    h(
      ".facts",
      h("p", h("strong", nameOf(capture)), " ", h("span.muted", scoreOf(capture))),
      candidates(capture, 2),
      h("p.muted", capture.sender ?? `Device ${capture.device}`),
      h("p.muted", when(capture.captured_at)),
      capture.clock_wrong && h("p.notice", "The device's clock is wrong"),
      capture.has_picture && capture.original in ORIGINAL && h("p.muted", ORIGINAL[capture.original]),
    ),
  );
}

export default async function (main, signal) {
  const [grid, notice] = [h(".tiles"), staleNotice()];
  const empty = h(
    "p.empty.muted",
    { hidden: true },
    "Nothing has come from a device or a phone yet. Their captures show here as they arrive.",
  );
  show(main, fieldTabs("Live", project.user), notice, grid, empty);
  let [version, tiles] = [null, new Map()];
  await keepPolling(signal, POLL_MS, notice, async () => {
    const latest = await get("captures/version");
    if (latest === version) return;
    // A tile that has not changed is kept, so that its picture does not flicker.
    const drawn = (capture, text = JSON.stringify(capture)) => [text, tiles.get(text) ?? tile(capture)];
    tiles = new Map((await get("captures")).map((capture) => drawn(capture)));
    show(grid, [...tiles.values()]);
    [version, empty.hidden] = [latest, tiles.size > 0];
  });
}
