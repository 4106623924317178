// Graphviz's drawing, taken apart into boxes, arrows and frames, each with its place and its marks.

import { svgElement } from "./elements.js";
import { rebuilt } from "./markup.js";

const OURS = /^n\d+$/;

export class Scene {
  boxes = new Map();
  arrows = [];
  frames = [];
  /** For each node's key, its name and the box that shows it. */
  nodes = new Map();
  chosen = null;
  found = null;
  #needs = new Map();
  #feeds = new Map();

  constructor({ svg, boxes = {}, flow = [], folds = {} }) {
    const parsed = new DOMParser().parseFromString(svg ?? "<svg/>", "image/svg+xml");
    for (const group of parsed.querySelectorAll("g.cluster, g.edge, g.node")) {
      const item = placed(group);
      if (!item) continue;
      if (group.matches(".node")) this.#addBox(item, group, boxes[group.id]);
      else if (group.matches(".edge")) this.#addArrow(item, group);
      else this.frames.push(item);
      if (group.id in folds) addFoldButton(item, folds[group.id], group.matches(".node"));
    }
    for (const [tail, head] of flow) {
      listAt(this.#feeds, tail).push(head);
      listAt(this.#needs, head).push(tail);
    }
    this.items = [...this.frames, ...this.arrows, ...this.boxes.values()];
    this.extent = around(this.items);
  }

  boxAt(x, y) {
    return [...this.boxes.values()].find((box) => overlap(box, { x0: x, x1: x, y0: y, y1: y }));
  }

  paint(paints) {
    for (const [id, [state, colour, words]] of Object.entries(paints)) {
      const box = this.boxes.get(id);
      if (!box || box.words === words) continue;
      Object.assign(box, { colour, words });
      box.root.style.setProperty("--colour", colour);
      box.root.dataset.state = state;
      box.caption.textContent = words;
    }
  }

  /** Mark the node's box, all that it needs and feeds, and the arrows on the way. */
  choose(key) {
    this.chosen = this.nodes.get(key)?.box ?? null;
    const above = reached(this.chosen, this.#needs);
    const below = reached(this.chosen, this.#feeds);
    const side = (...ids) => {
      if (ids.every((id) => above.has(id))) return "needed";
      if (ids.every((id) => below.has(id))) return "fed";
      return this.chosen ? "aside" : "";
    };
    for (const box of this.boxes.values()) mark(box, box === this.chosen ? "chosen" : side(box.id));
    for (const arrow of this.arrows) {
      mark(arrow, side(...arrow.ends));
      arrow.root.classList.toggle("direct", arrow.ends.includes(this.chosen?.id));
    }
  }

  /** The nodes whose names have every word of the query, the best first. Their boxes are marked. */
  search(query) {
    const words = query.toLowerCase().split(/\s+/).filter(Boolean);
    const hasAll = ({ text }) => words.every((word) => text.includes(word));
    const matches = words.length ? [...this.nodes.values()].filter(hasAll) : [];
    const found = words.length ? new Set(matches.map((node) => node.box)) : null;
    for (const box of this.found ?? []) if (!found?.has(box)) box.root.classList.remove("found");
    for (const box of found ?? []) box.root.classList.add("found");
    this.found = found;
    return matches.sort((a, b) => a.name.length - b.name.length);
  }

  #addBox(box, group, facts) {
    this.boxes.set(box.id, box);
    // A box that the user has added to the drawing keeps the look that they gave it.
    if (!facts || !OURS.test(box.id)) return;
    Object.assign(box, facts, { caption: [...box.root.querySelectorAll("text")].at(-1) });
    box.root.classList.add("box");
    box.root.style.setProperty("--colour", box.colour);
    box.root.prepend(svgElement("title", {}, facts.title));
    for (const [key, name] of facts.nodes) {
      // A shutdown's box comes after its resource's, and only adds a name to find that by.
      if (!this.nodes.has(key)) this.nodes.set(key, { key, name, box, text: "" });
      const title = group.matches(".shutdown") ? facts.title : name;
      this.nodes.get(key).text += ` ${title.toLowerCase()}`;
    }
  }

  #addArrow(arrow, group) {
    arrow.ends = group.querySelector("title").textContent.split("->");
    arrow.path = new Path2D(group.querySelector("path")?.getAttribute("d"));
    arrow.root.style.setProperty("--colour", arrow.colour);
    this.arrows.push(arrow);
  }
}

export function overlap(a, b) {
  return a.x0 <= b.x1 && b.x0 <= a.x1 && a.y0 <= b.y1 && b.y0 <= a.y1;
}

/** Read from the coordinates, since a browser measures nothing that is not on the screen. */
function placed(group) {
  const shapes = [...group.querySelectorAll("path, polygon, ellipse")];
  if (!shapes.length) return null;
  const colour = shapes[0].getAttribute("stroke");
  return {
    id: group.id,
    root: rebuilt(group)[0],
    colour,
    mark: "",
    ...around(shapes.flatMap(spots)),
  };
}

function spots(shape) {
  if (shape.localName === "ellipse") {
    const [x, y, rx, ry] = ["cx", "cy", "rx", "ry"].map((name) => Number(shape.getAttribute(name)));
    return [{ x0: x - rx, x1: x + rx, y0: y - ry, y1: y + ry }];
  }
  const outline = shape.getAttribute("d") ?? shape.getAttribute("points");
  const pairs = [...outline.matchAll(/(-?[\d.]+),(-?[\d.]+)/g)];
  return pairs.map(([, x, y]) => ({ x0: +x, x1: +x, y0: +y, y1: +y }));
}

function around(places) {
  const all = { x0: 0, y0: 0, x1: 1, y1: 1, ...places[0] };
  let { x0, y0, x1, y1 } = all;
  for (const each of places) {
    x0 = Math.min(x0, each.x0);
    y0 = Math.min(y0, each.y0);
    x1 = Math.max(x1, each.x1);
    y1 = Math.max(y1, each.y1);
  }
  return { x0, y0, x1, y1 };
}

function addFoldButton(item, title, isFolded) {
  item.title = title;
  const label = `${isFolded ? "Unfold" : "Fold"} ${title}`;
  const [x, y] = isFolded ? [item.x1, (item.y0 + item.y1) / 2 - 12] : [item.x1 - 12, item.y0 + 12];
  const cross = `M${x - 3.5} ${y}h7${isFolded ? `M${x} ${y - 3.5}v7` : ""}`;
  const attributes = { class: "fold", role: "button", tabindex: 0, "aria-label": label };
  item.root.append(
    svgElement(
      "g",
      { ...attributes, "data-fold": item.id },
      svgElement("title", {}, label),
      svgElement("circle", { cx: x, cy: y, r: 7.5 }),
      svgElement("path", { d: cross }),
    ),
  );
}

function listAt(map, key) {
  if (!map.has(key)) map.set(key, []);
  return map.get(key);
}

function reached(box, nextTo) {
  const ids = new Set(box ? [box.id] : []);
  for (const id of ids) for (const other of nextTo.get(id) ?? []) ids.add(other);
  return ids;
}

function mark(item, name) {
  if (item.mark === name) return;
  item.mark = name;
  item.root.dataset.mark = name;
}
