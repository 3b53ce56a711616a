// The events to review, in order, with the next ones and their pictures fetched ahead.

import { get, picture } from "../lib/api.js";
import { shotsOf } from "./findings.js";

const AHEAD = 3;
const MOST_SKIPPED = 400;

export class Queue {
  #details = new Map();
  #pictures = [];
  #filling = null;
  #counting = null;
  ids = [];
  position = 0;
  waiting = null;

  /** With `filters` null, it holds only `first`. */
  constructor(filters, first) {
    this.filters = filters;
    if (first) this.ids.push(first);
  }

  /** Move to `position`, and return its event, or null past the end. If that cannot be fetched, nothing moves. */
  async moveTo(position) {
    if (position >= this.ids.length || this.waiting == null) await this.#fill();
    const id = this.ids[position];
    const detail = id && (await this.#detail(id));
    this.position = Math.min(position, this.ids.length);
    this.#preload().catch(() => {}); // it is reported when the event is needed
    return detail ?? null;
  }

  /** Count the events again, after a change. A failure keeps the old number. */
  async updateWaiting() {
    const request = (this.#counting = get("queue/length", this.filters).catch(() => this.waiting));
    const waiting = await request;
    if (request === this.#counting) this.waiting = waiting;
  }

  forget(id) {
    this.#details.delete(id);
  }

  /** Move to the event `id`, fetched anew. */
  goTo(id) {
    this.forget(id);
    if (!this.ids.includes(id)) this.ids.splice(this.position, 0, id);
    return this.moveTo(this.ids.indexOf(id));
  }

  #detail(id) {
    if (!this.#details.has(id)) {
      const asked = get(`events/${id}`);
      asked.catch(() => this.forget(id));
      this.#details.set(id, asked);
    }
    return this.#details.get(id);
  }

  #fill() {
    if (!this.filters) return null;
    this.#filling ??= get("queue", { ...this.filters, skip: this.ids.slice(-MOST_SKIPPED) })
      .then(({ events, waiting }) => {
        this.ids.push(...events.filter((id) => !this.ids.includes(id)));
        this.waiting ??= waiting;
      })
      .finally(() => (this.#filling = null));
    return this.#filling;
  }

  async #preload() {
    if (this.ids.length - this.position <= 2 * AHEAD) await this.#fill();
    const near = this.ids.slice(this.position, this.position + AHEAD + 1);
    for (const id of this.#details.keys()) if (!near.includes(id)) this.forget(id);
    const events = await Promise.all(near.slice(1).map((id) => this.#detail(id)));
    // Held on to, so that they stay decoded.
    this.#pictures = events.flatMap((event) => {
      const { shots, best } = shotsOf(event);
      if (!shots.length) return [];
      const image = Object.assign(new Image(), { src: picture(shots[best].file.id, "view", shots[best].frame) });
      image.decode().catch(() => {});
      return image;
    });
  }
}
