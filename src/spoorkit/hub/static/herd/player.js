// The moving skeleton.

import { button, checkbox, h, show, svg } from "../lib/dom.js";

const ASSUMED_FPS = 25;

/** `films` are the points as given and, unless the clip was refused, as repaired. */
export function player(films, frameRate, favoured, signal) {
  const stage = svg("svg", { class: "skeleton", role: "img", "aria-label": "The cow's skeleton, walking" });
  const slider = h("input.grow", { type: "range", min: 0, value: 0, "aria-label": "Frame", oninput: scrub });
  const play = button("Pause", () => run(!running));
  let [film, lines, running, speed, frame, before] = [null, [], false, 1, 0, 0];

  function use(chosen) {
    film = chosen;
    // A few stray points must not shrink the cow.
    const reach = (axis) => {
      const values = film.xy.flatMap((points) => points.map((point) => point[axis])).filter((value) => value != null);
      values.sort((one, other) => one - other);
      const [low, high] = [0.005, 0.995].map((share) => values[Math.floor(share * values.length)] ?? 0);
      return [low - 0.06 * (high - low), 1.12 * (high - low) || 1];
    };
    const [[left, width], [top, height]] = [reach(0), reach(1)];
    stage.setAttribute("viewBox", `${left} ${top} ${width} ${height}`);
    const kind = (part) => `${part.split(" ")[0]} ${favoured && part.startsWith(favoured) ? "spared" : ""}`;
    lines = film.bones.map(([, end]) => svg("line", { class: kind(film.points[end]) }));
    show(stage, lines);
    slider.max = film.frames.length - 1;
    draw();
  }

  function draw() {
    if (frame < film.frames[0] || frame > film.frames.at(-1)) frame = film.frames[0];
    slider.value = film.frames.findLastIndex((number) => number <= frame);
    film.bones.forEach((bone, at) => {
      const ends = bone.flatMap((point) => film.xy[slider.value]?.[point]);
      lines[at].style.display = ends.some((end) => end == null) ? "none" : "";
      ["x1", "y1", "x2", "y2"].forEach((name, place) => lines[at].setAttribute(name, ends[place] ?? 0));
    });
  }

  function scrub() {
    run(false);
    frame = film.frames[slider.value];
    draw();
  }

  function run(on) {
    running = on;
    show(play, on ? "Pause" : "Play");
  }

  function tick(now) {
    if (signal.aborted) return;
    if (running) {
      frame += (Math.min(now - before, 200) / 1000) * (frameRate ?? ASSUMED_FPS) * speed;
      draw();
    }
    before = now;
    requestAnimationFrame(tick);
  }

  use(films.repaired ?? films.given);
  run(!matchMedia("(prefers-reduced-motion)").matches);
  requestAnimationFrame(tick);
  return h(
    ".stack",
    stage,
    h(".row", play, slider),
    h(
      ".row",
      checkbox("Slow", { onchange: ({ target }) => (speed = target.checked ? 0.3 : 1) }),
      films.repaired &&
        checkbox("Unrepaired", { onchange: ({ target }) => use(target.checked ? films.given : films.repaired) }),
      h("span.grow"),
      h("span.left", "left"),
      h("span.right", "right"),
    ),
  );
}
