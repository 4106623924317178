// The tabs beneath a run's graph. The kernel draws the page of whichever is open.

import { button, element, part } from "./elements.js";
import { showHtml } from "./markup.js";

const STEPS = { ArrowLeft: -1, ArrowRight: 1 };

export class Pages {
  #strip = element("div", { class: "sdax-tabs", role: "tablist" });
  #page = element("div", { class: "sdax-page", role: "tabpanel" });
  root = part("pages", this.#strip, this.#page);

  constructor(kernel) {
    this.kernel = kernel;
    this.#strip.addEventListener("keydown", (event) => {
      const tabs = [...this.#strip.children];
      if (!(event.key in STEPS)) return;
      const next = tabs.at((tabs.indexOf(event.target) + STEPS[event.key]) % tabs.length);
      next.focus();
      next.click();
    });
  }

  show({ tabs = {}, tab, html = "" }) {
    this.root.hidden = !tab;
    Object.entries(tabs).forEach(([name, label], index) => {
      if (!this.#strip.children[index]) {
        this.#strip.append(button("", () => this.#turnTo(name), { role: "tab", "data-tab": name }));
      }
      const shown = this.#strip.children[index];
      if (shown.textContent !== label) shown.textContent = label;
    });
    if (tab !== this.tab) this.#page.replaceChildren();
    this.tab = tab;
    // The page of the tab that was left may still be on its way.
    if (tab === this.asked) this.asked = null;
    this.#select(this.asked ?? tab);
    showHtml(this.#page, html);
  }

  /** Mark the node's rows and lanes. Returns the first. */
  mark(key) {
    const rows = [...this.#page.querySelectorAll("[data-node]")];
    for (const row of rows) row.classList.toggle("sdax-chosen", row.dataset.node === key);
    return rows.find((row) => row.dataset.node === key);
  }

  /** Scroll only the page: `scrollIntoView` would move the whole notebook. */
  reveal(row) {
    const [inner, outer] = [row, this.#page].map((each) => each.getBoundingClientRect());
    if (inner.top < outer.top || inner.top > outer.bottom - 20) {
      this.#page.scrollTop += inner.top - outer.top - outer.height / 2;
    }
  }

  #turnTo(name) {
    if (this.kernel.isGone) return;
    this.asked = name === this.tab ? null : name;
    this.#select(name);
    this.kernel.tell("turn", { tab: name });
  }

  #select(name) {
    for (const each of this.#strip.children) {
      each.ariaSelected = each.dataset.tab === name;
      each.tabIndex = each.dataset.tab === name ? 0 : -1;
    }
    this.#page.ariaBusy = name !== this.tab;
  }
}
