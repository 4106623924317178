// Shows a scene through a camera, which the mouse and the keyboard move.

import { Camera, MARGIN, NATURAL } from "./camera.js";
import { element, svgElement } from "./elements.js";
import { overlap, Scene } from "./scene.js";
import { sketch } from "./sketch.js";

const SKETCHED_BELOW = 0.45;
const MAP = { width: 170, height: 110 };
const PAN_KEYS = { ArrowLeft: [1, 0], ArrowRight: [-1, 0], ArrowUp: [0, 1], ArrowDown: [0, -1] };
const ZOOM_KEYS = { "+": 1.4, "=": 1.4, "-": 1 / 1.4 };
const HELP = "Arrow keys pan, plus and minus zoom, 0 fits, and slash searches.";

export class Stage {
  scene = new Scene({});
  camera = new Camera(() => this.redraw());
  #world = svgElement("g");
  #svg = svgElement("svg", {}, this.#world);
  #afar = element("canvas", { class: "sdax-afar" });
  #map = element("canvas", {
    class: "sdax-map",
    title: "The whole graph. Click or drag to go there.",
  });
  #mapView = null;
  #isDue = false;
  #drag = null;

  constructor({ onChoose, onFold }) {
    Object.assign(this, { onChoose, onFold });
    const attributes = {
      class: "sdax-stage",
      tabindex: 0,
      role: "application",
    };
    this.root = element("div", attributes, this.#svg, this.#afar, this.#map);
    this.root.addEventListener("pointerdown", (event) => this.#grab(event));
    this.root.addEventListener("pointermove", (event) => this.#move(event));
    this.root.addEventListener("pointerup", (event) => this.#drop(event));
    this.root.addEventListener("pointercancel", () => this.#drop(null));
    this.root.addEventListener("wheel", (event) => this.#wheel(event), { passive: false });
    this.root.addEventListener("keydown", (event) => this.#key(event));
    this.watcher = new ResizeObserver(() => this.#resize());
    this.watcher.observe(this.root);
  }

  /** `place` is where to start if the whole scene cannot be read at once. */
  show(scene, place) {
    const hadFocus = this.root.matches(":focus-within");
    this.scene = scene;
    this.place = place ?? scene.boxes.values().next().value;
    Object.assign(this.camera, { extent: scene.extent, wasMoved: false });
    this.#world.replaceChildren();
    this.root.ariaLabel = `Graph of ${scene.boxes.size} boxes. ${HELP}`;
    if (hadFocus) this.root.focus({ preventScroll: true });
    this.#askForHeight();
    this.#resize();
  }

  redraw() {
    if (this.#isDue) return;
    this.#isDue = true;
    requestAnimationFrame(() => {
      this.#isDue = false;
      this.#draw();
    });
  }

  /** As tall as the scene is at the stage's width. The style sheet sets the bounds. */
  #askForHeight() {
    const { x0, y0, x1, y1 } = this.scene.extent;
    const across = ((this.root.clientWidth || 900) - 2 * MARGIN) / (x1 - x0);
    const scale = Math.max(Math.min(across, NATURAL), 1);
    this.root.style.setProperty("--wanted", `${Math.ceil((y1 - y0) * scale) + 2 * MARGIN}px`);
  }

  #resize() {
    const { camera, root, scene } = this;
    if (!root.clientWidth) return;
    Object.assign(camera, { width: root.clientWidth, height: root.clientHeight });
    if (!camera.wasMoved) camera.start(scene.chosen ?? this.place);
    else if (scene.chosen) camera.reveal(scene.chosen);
    this.redraw();
  }

  #draw() {
    const { camera, scene } = this;
    const isFar = camera.scale < SKETCHED_BELOW;
    this.root.classList.toggle("sdax-far", isFar);
    this.root.classList.toggle("sdax-searching", scene.found !== null);
    this.#map.hidden = camera.showsAll;
    if (!camera.showsAll) this.#drawMap();
    if (isFar) {
      sketch(this.#afar, scene, camera, { isDetailed: true });
      return;
    }
    this.#attach(camera.seen);
    this.#world.setAttribute(
      "transform",
      `translate(${camera.x} ${camera.y}) scale(${camera.scale})`,
    );
  }

  /** Only what is in view is on the page, so a move or a mark costs the same at any size. */
  #attach(seen) {
    let next = null;
    // From the last, so that frames lie beneath arrows, and arrows beneath boxes.
    for (const item of this.scene.items.toReversed()) {
      const isAttached = item.root.parentNode !== null;
      if (overlap(item, seen)) {
        if (!isAttached) this.#world.insertBefore(item.root, next);
        next = item.root;
      } else if (isAttached) {
        if (item.root.matches(":focus-within")) this.root.focus({ preventScroll: true });
        item.root.remove();
      }
    }
  }

  #drawMap() {
    const { x0, y0, x1, y1 } = this.scene.extent;
    const scale = Math.min(MAP.width / (x1 - x0), MAP.height / (y1 - y0));
    const [width, height] = [x1 - x0, y1 - y0].map((size) => Math.max(size * scale, 20) + 8);
    const [x, y] = [(width - (x0 + x1) * scale) / 2, (height - (y0 + y1) * scale) / 2];
    this.#mapView = { x, y, scale, width, height };
    Object.assign(this.#map.style, { width: `${width}px`, height: `${height}px` });
    const pen = sketch(this.#map, this.scene, this.#mapView, { isDetailed: false });
    const { seen } = this.camera;
    Object.assign(pen, { strokeStyle: getComputedStyle(this.root).color, lineWidth: 1 / scale });
    pen.strokeRect(seen.x0, seen.y0, seen.x1 - seen.x0, seen.y1 - seen.y0);
  }

  #grab(event) {
    if (event.button !== 0) return;
    this.#drag = { target: event.target, x: event.clientX, y: event.clientY, hasMoved: false };
    this.root.setPointerCapture(event.pointerId);
    this.#move(event);
  }

  #move(event) {
    const drag = this.#drag;
    if (!drag) return;
    const [right, down] = [event.clientX - drag.x, event.clientY - drag.y];
    if (drag.target === this.#map) {
      const view = this.#mapView;
      const [left, top] = within(this.#map, event);
      const [x, y] = [(left - view.x) / view.scale, (top - view.y) / view.scale];
      this.camera.centre({ x0: x, x1: x, y0: y, y1: y }, this.camera.scale);
    } else if (drag.hasMoved || Math.hypot(right, down) > 4) {
      this.camera.pan(right, down);
    } else {
      return;
    }
    Object.assign(drag, { x: event.clientX, y: event.clientY, hasMoved: true });
  }

  #drop(event) {
    const drag = this.#drag;
    this.#drag = null;
    if (!event || !drag || drag.hasMoved) return;
    const box = this.scene.boxAt(...this.camera.toScene(...within(this.root, event)));
    const fold = drag.target.closest("[data-fold]")?.dataset.fold;
    if (fold || box?.root.matches(".group")) this.onFold(fold ?? box.id);
    else this.onChoose(box?.nodes?.[0]?.[0] ?? null);
  }

  #wheel(event) {
    // A reader who is only scrolling past must not be caught by the graph.
    if (!(event.ctrlKey || event.metaKey || this.root.matches(":focus-within"))) return;
    event.preventDefault();
    const notches = Math.max(Math.min(event.deltaY / (event.ctrlKey ? 25 : 100), 1), -1);
    this.camera.zoom(1.25 ** -notches, ...within(this.root, event));
  }

  #key(event) {
    const { key, target } = event;
    if (event.ctrlKey || event.metaKey || event.altKey) return;
    if (key in PAN_KEYS) this.camera.pan(...PAN_KEYS[key].map((sign) => sign * 80));
    else if (key in ZOOM_KEYS) this.camera.zoom(ZOOM_KEYS[key]);
    else if (key === "0") this.camera.fit();
    else if (target.dataset.fold && [" ", "Enter"].includes(key)) this.onFold(target.dataset.fold);
    else return;
    event.preventDefault();
  }
}

function within(target, { clientX, clientY }) {
  const { left, top } = target.getBoundingClientRect();
  return [clientX - left, clientY - top];
}
