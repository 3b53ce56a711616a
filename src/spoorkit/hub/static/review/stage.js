// The picture: zoom, brightness, video, and drawing, moving and resizing boxes.

import { picture } from "../lib/api.js";
import { h, show } from "../lib/dom.js";
import { nameOf, placeBox, scoreOf } from "../lib/observations.js";

const MOST_ZOOM = 12;
const CLICK_PX = 5;
const clamp = (value, low, high) => Math.min(Math.max(value, low), high);

export class Stage {
  #view = { zoom: 1, x: 0, y: 0 };
  #pointers = new Map();
  #drag = null;
  #shot = null;
  #image = h("img", { alt: "The picture under review" });
  #boxes = h("div");
  #sheet = h(".sheet", this.#image, this.#boxes);
  #missing = h("p", { hidden: true }, "No picture. The file may be missing, or hidden from your account.");
  #video = null;
  element = h(".stage", this.#sheet, this.#missing);

  /** `handlers` are choose(observation), draw(box) and move(observation, box); without the last, boxes stay put. */
  constructor(handlers) {
    this.handlers = handlers;
    this.#image.onload = () =>
      this.#sheet.style.setProperty("--aspect", this.#image.naturalWidth / this.#image.naturalHeight);
    this.#image.onerror = () => this.#setMissing(true);
    const events = {
      pointerdown: this.#press,
      pointermove: this.#move,
      pointerup: this.#release,
      pointercancel: this.#release,
    };
    for (const [name, listener] of Object.entries(events)) this.element.addEventListener(name, listener.bind(this));
    this.element.ondblclick = (event) => this.zoomBy(this.#view.zoom > 1 ? 0 : 3, event);
    this.element.onwheel = (event) => {
      event.preventDefault();
      this.zoomBy(Math.exp(-event.deltaY / 400), event);
    };
  }

  get drawing() {
    return this.element.classList.contains("drawing");
  }

  set drawing(on) {
    this.element.classList.toggle("drawing", on);
  }

  set brightness(factor) {
    for (const element of [this.#image, this.#video]) if (element) element.style.filter = `brightness(${factor})`;
  }

  show(shot, observations, chosenId) {
    if (shot?.file.id !== this.#shot?.file.id || shot?.frame !== this.#shot?.frame || !shot) {
      this.#shot = shot;
      this.#stopVideo();
      this.#setMissing(!shot);
      this.#loadPicture();
    }
    const largestFirst = observations
      .filter((seen) => seen.box)
      .sort((a, b) => b.box[2] * b.box[3] - a.box[2] * a.box[3]);
    show(
      this.#boxes,
      largestFirst.map((seen) => this.#box(seen, seen.id === chosenId)),
    );
  }

  /** A browser shows the old picture until the new one has loaded, which on a slow link would be the wrong event's. */
  clear() {
    this.#shot = null;
    this.#image.removeAttribute("src");
  }

  toggleBoxes() {
    this.#boxes.hidden = !this.#boxes.hidden;
  }

  toggleVideo() {
    if (this.#video || !this.#shot?.file.video) return this.#stopVideo();
    this.#video = h("video", {
      src: `/api/media/${this.#shot.file.id}/video`,
      controls: true,
      autoplay: true,
      loop: true,
      playsinline: true,
    });
    this.#video.style.filter = this.#image.style.filter;
    this.element.append(this.#video);
    this.#sheet.hidden = true;
  }

  /** Zoom about a point on the screen, or the middle. A factor of 0 shows the whole picture. */
  zoomBy(factor, at) {
    const frame = this.element.getBoundingClientRect();
    const x = at ? at.clientX - frame.x - frame.width / 2 : 0;
    const y = at ? at.clientY - frame.y - frame.height / 2 : 0;
    const zoom = clamp(this.#view.zoom * factor, 1, MOST_ZOOM);
    const grown = zoom / this.#view.zoom;
    this.#look(zoom, x - (x - this.#view.x) * grown, y - (y - this.#view.y) * grown);
  }

  #look(zoom, x, y) {
    const reach = (side) => (side * (zoom - 1)) / 2;
    const [across, down] = [reach(this.#sheet.offsetWidth), reach(this.#sheet.offsetHeight)];
    this.#view = { zoom, x: clamp(x, -across, across), y: clamp(y, -down, down) };
    this.#sheet.style.transform = `translate(${this.#view.x}px, ${this.#view.y}px) scale(${zoom})`;
    this.#sheet.style.setProperty("--zoom", zoom);
    if (zoom > 1.5) this.#loadPicture();
  }

  #loadPicture() {
    const source = this.#shot && picture(this.#shot.file.id, this.#view.zoom > 1.5 ? "full" : "view", this.#shot.frame);
    if (source && this.#image.getAttribute("src") !== source) this.#image.src = source;
  }

  #setMissing(missing) {
    this.#missing.hidden = !missing;
    this.#sheet.style.visibility = missing ? "hidden" : "";
  }

  #stopVideo() {
    this.#video?.remove();
    this.#video = null;
    this.#sheet.hidden = false;
  }

  #box(seen, chosen) {
    const sized = chosen && this.handlers.move && seen.box[2] > 0;
    const element = h(`.box.${seen.kind}`, h("span", `${nameOf(seen)} ${scoreOf(seen)}`), sized && h("i.handle"));
    element.classList.toggle("chosen", chosen);
    return Object.assign(placeBox(element, seen.box), { seen });
  }

  /** Where a pointer is, as fractions of the picture. */
  #share({ clientX, clientY }) {
    const sheet = this.#sheet.getBoundingClientRect();
    return [clamp((clientX - sheet.x) / sheet.width, 0, 1), clamp((clientY - sheet.y) / sheet.height, 0, 1)];
  }

  #press(event) {
    if (this.#video || event.button) return;
    this.element.setPointerCapture(event.pointerId);
    this.#pointers.set(event.pointerId, event);
    const under = event.target.closest(".box");
    let mode = "pan";
    if (this.drawing) mode = "draw";
    else if (event.target.matches(".handle")) mode = "resize";
    else if (under?.matches(".chosen") && this.handlers.move) mode = "move";
    const element = mode === "draw" ? this.#boxes.appendChild(h(".box.chosen")) : under;
    this.#drag = { mode, element, from: event, box: [...this.#share(event), 0, 0], moved: false };
    if (mode === "draw") placeBox(element, this.#drag.box);
  }

  #move(event) {
    const [before, drag] = [this.#pointers.get(event.pointerId), this.#drag];
    if (!before || !drag) return;
    this.#pointers.set(event.pointerId, event);
    const apart = (a, b) => Math.hypot(a.clientX - b.clientX, a.clientY - b.clientY);
    const other = [...this.#pointers.values()].find((pointer) => pointer !== event);
    drag.moved ||= apart(event, drag.from) > CLICK_PX;
    if (other) return this.zoomBy(apart(event, other) / apart(before, other), other);
    if (!drag.moved) return;
    if (drag.mode === "pan") {
      const { zoom, x, y } = this.#view;
      return this.#look(zoom, x + event.clientX - before.clientX, y + event.clientY - before.clientY);
    }
    const [[x, y], [startX, startY]] = [this.#share(event), this.#share(drag.from)];
    const [left, top, width, height] = drag.element.seen?.box ?? [startX, startY];
    drag.box =
      drag.mode === "move"
        ? [clamp(left + x - startX, 0, 1 - width), clamp(top + y - startY, 0, 1 - height), width, height]
        : [Math.min(left, x), Math.min(top, y), Math.abs(x - left), Math.abs(y - top)];
    placeBox(drag.element, drag.box);
  }

  #release(event) {
    const drag = this.#drag;
    this.#pointers.delete(event.pointerId);
    this.#drag = null;
    if (!drag) return;
    if (drag.mode === "draw") this.handlers.draw(drag.box);
    else if (!drag.moved) this.handlers.choose(drag.element?.seen);
    else if (drag.mode !== "pan") this.handlers.move(drag.element.seen, drag.box);
  }
}
