// The graph's part of the explorer: its tools, its stage and its legend.

import { Buttons, button, element, part } from "./elements.js";
import { Scene } from "./scene.js";
import { Search } from "./search.js";
import { Stage } from "./stage.js";

export class Graph {
  #legend = part("legend");
  /** The title of the frame that was last folded or unfolded, where the next scene starts. */
  #folded = null;

  constructor(kernel, onChoose) {
    this.kernel = kernel;
    this.stage = new Stage({ onChoose, onFold: (id) => this.#fold(id) });
    this.search = new Search(this.stage, onChoose);
    this.buttons = new Buttons(kernel);
    const { camera } = this.stage;
    const named = (name) => ({ "aria-label": name, title: name });
    const zoom = part(
      "zoom",
      button("−", () => camera.zoom(1 / 1.4), named("Zoom out")),
      button("+", () => camera.zoom(1.4), named("Zoom in")),
      button("Fit", () => camera.fit(), { title: "Show the whole graph" }),
    );
    const tools = part("tools", this.search.root, this.buttons.root, zoom);
    this.root = part("graph-pane", tools, this.stage.root, this.#legend);
    // The kernel then keeps the explorer after its run has ended, as it does once a node is chosen.
    for (const each of [this.stage.root, this.search.root, zoom]) {
      each.addEventListener("focusin", () => kernel.tell("look"), { once: true });
    }
  }

  show(described, paints) {
    const scene = new Scene(described);
    scene.paint(paints);
    scene.choose(this.kernel.node);
    const place = this.#folded && scene.items.find((item) => item.title === this.#folded);
    this.#folded = null;
    this.stage.show(scene, place);
    this.search.run();
    this.root.classList.toggle("sdax-empty", !described.svg);
    const keys = (described.legend ?? []).map(([words, colour, line]) =>
      element("span", {}, element("i", { style: `border-top:2px ${line} ${colour}` }), words),
    );
    this.#legend.replaceChildren(...keys, element("span", {}, described.remark ?? ""));
  }

  paint(paints) {
    this.stage.scene.paint(paints);
    this.stage.redraw();
  }

  choose(key) {
    const { scene, camera } = this.stage;
    scene.choose(key);
    if (scene.chosen && camera.width) camera.reveal(scene.chosen);
    this.stage.redraw();
  }

  #fold(id) {
    if (!this.kernel.canTake("fold")) return;
    this.#folded = this.stage.scene.items.find((item) => item.id === id).title;
    this.kernel.press("fold", { frame: id });
  }
}
