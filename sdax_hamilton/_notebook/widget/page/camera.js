// Which part of the scene is on the stage. A scale is in pixels for each of Graphviz's points.

export const NATURAL = 4 / 3;
/** The smallest text, of 8 points, then has 8 pixels, and a name has 11. */
const READABLE = 1;
const CLOSEST = 4;
export const MARGIN = 16;

export class Camera {
  x = 0;
  y = 0;
  scale = NATURAL;
  width = 0;
  height = 0;
  extent = { x0: 0, y0: 0, x1: 1, y1: 1 };
  /** Until the user moves it, it starts afresh whenever the stage changes size. */
  wasMoved = false;

  constructor(onMove) {
    this.onMove = onMove;
  }

  /** The part of the scene that is seen. */
  get seen() {
    const [x0, y0] = this.toScene(0, 0);
    const [x1, y1] = this.toScene(this.width, this.height);
    return { x0, y0, x1, y1 };
  }

  get showsAll() {
    const { seen, extent } = this;
    return (
      seen.x0 <= extent.x0 && seen.y0 <= extent.y0 && seen.x1 >= extent.x1 && seen.y1 >= extent.y1
    );
  }

  get #fitting() {
    const { x0, y0, x1, y1 } = this.extent;
    const across = (this.width - 2 * MARGIN) / (x1 - x0);
    return Math.max(Math.min(NATURAL, across, (this.height - 2 * MARGIN) / (y1 - y0)), 1e-4);
  }

  toScene(x, y) {
    return [(x - this.x) / this.scale, (y - this.y) / this.scale];
  }

  /** The whole scene if that can be read, or else as much as can, around the place. */
  start(place) {
    this.fit();
    if (this.scale < 0.85 * READABLE && place) this.centre(place, READABLE);
    this.wasMoved = false;
  }

  fit() {
    this.centre(this.extent, this.#fitting);
  }

  /** Bring the place into view, moving only if it is not there already, or cannot be read. */
  reveal(place) {
    const { seen } = this;
    const isSeen =
      place.x0 > seen.x0 && place.x1 < seen.x1 && place.y0 > seen.y0 && place.y1 < seen.y1;
    if (this.scale < 0.7 * READABLE) this.centre(place, READABLE);
    else if (!isSeen) this.centre(place, this.scale);
  }

  /** As near the middle as it can be without leaving a side of the stage empty. */
  centre({ x0, y0, x1, y1 }, scale) {
    const offset = (room, middle, low, high) => {
      const [least, most] = [room - MARGIN - high * scale, MARGIN - low * scale];
      if (least >= most) return (least + most) / 2;
      return Math.min(Math.max(room / 2 - middle * scale, least), most);
    };
    const { extent } = this;
    const x = offset(this.width, (x0 + x1) / 2, extent.x0, extent.x1);
    this.#moveTo(x, offset(this.height, (y0 + y1) / 2, extent.y0, extent.y1), scale);
  }

  pan(right, down) {
    this.#moveTo(this.x + right, this.y + down, this.scale);
  }

  /** What is at that point of the stage stays there. */
  zoom(factor, x = this.width / 2, y = this.height / 2) {
    const scale = Math.min(Math.max(this.scale * factor, this.#fitting / 2), CLOSEST);
    const change = scale / this.scale;
    this.#moveTo(x - (x - this.x) * change, y - (y - this.y) * change, scale);
  }

  #moveTo(x, y, scale) {
    Object.assign(this, { x, y, scale, wasMoved: true });
    this.onMove();
  }
}
