// The search box, and its list of the best matches.

import { element, part } from "./elements.js";

const MOST_LISTED = 8;

export class Search {
  input = element("input", {
    type: "search",
    placeholder: "Find a node",
    "aria-label": "Find a node",
    autocomplete: "off",
    spellcheck: "false",
  });
  #count = element("span", { class: "sdax-count", role: "status" });
  #list = element("div", { class: "sdax-matches", role: "listbox" });
  root = part("search", this.input, this.#count, this.#list);
  #matches = [];
  #index = -1;

  constructor(stage, onChoose) {
    Object.assign(this, { stage, onChoose });
    this.input.addEventListener("input", () => this.run());
    this.input.addEventListener("keydown", (event) => this.#key(event));
  }

  run() {
    this.#matches = this.stage.scene.search(this.input.value);
    this.#index = -1;
    this.#list.replaceChildren(
      ...this.#matches.slice(0, MOST_LISTED).map((_, at) => this.#option(at)),
    );
    this.#showCount();
    this.stage.redraw();
  }

  #option(index) {
    const option = element("div", { role: "option" }, this.#matches[index].name);
    // A click would come too late: the list closes as soon as the box loses the focus.
    option.addEventListener("pointerdown", () => this.#goTo(index));
    return option;
  }

  #goTo(index) {
    const total = this.#matches.length;
    if (!total) return;
    this.#index = (index + total) % total;
    this.#list.replaceChildren();
    this.#showCount();
    this.onChoose(this.#matches[this.#index].key);
  }

  #showCount() {
    const total = this.#matches.length.toLocaleString("en");
    const words = this.#index < 0 ? `${total} found` : `${this.#index + 1} of ${total}`;
    this.#count.textContent = this.stage.scene.found ? words : "";
  }

  #key(event) {
    const { key, shiftKey } = event;
    if (key === "ArrowUp" || (key === "Enter" && shiftKey))
      this.#goTo(Math.max(this.#index, 0) - 1);
    else if (key === "ArrowDown" || key === "Enter") this.#goTo(this.#index + 1);
    else if (key === "Escape") {
      this.input.value = "";
      this.run();
      this.stage.root.focus();
    } else return;
    event.preventDefault();
    event.stopPropagation();
  }
}
