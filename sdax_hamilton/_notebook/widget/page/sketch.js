// The scene from afar, on a canvas: for the map in the corner, and for the stage once text would
// be too small to read. A browser takes far longer over thousands of SVG elements.

import { overlap } from "./scene.js";

const MOST_LABELS = 40;
/** From further off, arrows are only a haze. */
const ARROWS_ABOVE = 0.05;
const MARKS = { needed: "#3480eb", fed: "#109ca4" };
const FOUND = "#d43cd4";

/** Returns the canvas's context, still in the scene's coordinates. */
export function sketch(canvas, scene, { x, y, scale, width, height }, { isDetailed }) {
  const density = window.devicePixelRatio;
  canvas.width = width * density;
  canvas.height = height * density;
  const pen = canvas.getContext("2d");
  pen.setTransform(scale * density, 0, 0, scale * density, x * density, y * density);
  const seen = {
    x0: -x / scale,
    y0: -y / scale,
    x1: (width - x) / scale,
    y1: (height - y) / scale,
  };
  const inView = (items) => [...items].filter((item) => overlap(item, seen));
  const fill = (item, colour, alpha, pixels) => {
    const grown = Math.max(pixels / scale - Math.min(item.x1 - item.x0, item.y1 - item.y0), 0) / 2;
    Object.assign(pen, { fillStyle: colour, globalAlpha: alpha });
    pen.fillRect(
      item.x0 - grown,
      item.y0 - grown,
      item.x1 - item.x0 + 2 * grown,
      item.y1 - item.y0 + 2 * grown,
    );
  };
  for (const frame of inView(scene.frames)) fill(frame, frame.colour, 0.12, 1);
  pen.lineWidth = 0.7 / scale;
  for (const arrow of isDetailed && scale > ARROWS_ABOVE ? inView(scene.arrows) : []) {
    pen.strokeStyle = MARKS[arrow.mark] ?? arrow.colour;
    pen.globalAlpha = arrow.mark === "aside" ? 0.12 : 0.45;
    pen.stroke(arrow.path);
  }
  const boxes = inView(scene.boxes.values());
  for (const box of boxes)
    fill(box, box.colour, box.mark === "aside" || scene.found ? 0.22 : 0.75, 1);
  const wanted = boxes.filter((box) => box === scene.chosen || scene.found?.has(box));
  for (const box of wanted) fill(box, FOUND, 1, 4);
  pen.globalAlpha = 1;
  if (isDetailed) label(pen, scale, [...wanted.slice(0, MOST_LABELS), ...inView(scene.frames)]);
  return pen;
}

/** Titles at a size that can be read, leaving out any that would cover an earlier one. */
function label(pen, scale, items) {
  const { color, backgroundColor } = getComputedStyle(pen.canvas.parentElement);
  Object.assign(pen, { fillStyle: color, strokeStyle: backgroundColor, lineJoin: "round" });
  Object.assign(pen, { lineWidth: 4, font: "600 11px sans-serif", textAlign: "center" });
  pen.save();
  pen.scale(1 / scale, 1 / scale);
  const taken = [];
  for (const { title = "", x0, x1, y0 } of items) {
    const [x, y, half] = [
      ((x0 + x1) / 2) * scale,
      y0 * scale - 4,
      pen.measureText(title).width / 2,
    ];
    const place = { x0: x - half, x1: x + half, y0: y - 12, y1: y };
    if (taken.some((other) => overlap(place, other))) continue;
    taken.push(place);
    pen.strokeText(title, x, y);
    pen.fillText(title, x, y);
  }
  pen.restore();
}
