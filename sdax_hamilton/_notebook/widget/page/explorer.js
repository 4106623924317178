// The explorer: a heading, the graph, a run's pages, and a side panel for the chosen node.
// The kernel decides what is true and what may be done. This shows it, and passes on each wish.

import { Buttons, button, element, part } from "./elements.js";
import { Graph } from "./graph.js";
import { Kernel } from "./kernel.js";
import { showHtml } from "./markup.js";
import { Pages } from "./pages.js";

class Explorer {
  #title = part("heading");
  #notice = element("div", { class: "sdax-notice", role: "status" });
  #about = part("about");
  #details = { buttons: [] };

  constructor(model, host) {
    this.model = model;
    const kernel = new Kernel(model, host, () => this.showControls());
    this.kernel = kernel;
    this.buttons = new Buttons(kernel);
    this.nodeButtons = new Buttons(kernel);
    this.graph = new Graph(kernel, (key) => this.choose(key));
    this.pages = new Pages(kernel);
    const dismiss = button("×", () => this.choose(null), { "aria-label": "Hide the details" });
    const top = part("panel-top", this.nodeButtons.root, dismiss);
    this.panel = element(
      "aside",
      { class: "sdax-panel", hidden: "" },
      part("inside", top, this.#about),
    );
    this.root = element(
      "div",
      { class: "sdax-explorer", tabindex: -1 },
      part("top", this.#title, this.buttons.root),
      this.#notice,
      part("body", this.graph.root, this.panel, this.pages.root),
    );
    // JupyterLab takes a key for its own commands, unless the focused element itself has this.
    this.root.addEventListener("focusin", ({ target }) => {
      target.dataset.lmSuppressShortcuts = "true";
    });
    this.root.addEventListener("click", (event) => this.#click(event));
    this.root.addEventListener("keydown", (event) => this.#key(event));
  }

  choose(key) {
    if (key === this.kernel.node) return this.graph.choose(key);
    if (this.panel.matches(":focus-within")) this.root.focus({ preventScroll: true });
    this.kernel.node = key;
    this.kernel.tell("choose");
    this.panel.hidden = key === null;
    this.#details = { buttons: [] };
    const name = this.graph.stage.scene.nodes.get(key)?.name ?? "…";
    this.#about.replaceChildren(part("waiting", name));
    this.showControls();
    this.graph.choose(key);
    const row = this.pages.mark(key);
    if (row) this.pages.reveal(row);
  }

  showControls() {
    const { kernel, model } = this;
    const { html = "", notice = "", buttons = [], tools = [] } = model.get("heading");
    showHtml(this.#title, html);
    this.#title.parentElement.hidden = !html;
    this.buttons.show(buttons);
    this.graph.buttons.show(tools);
    this.nodeButtons.show(this.#details.buttons);
    const words = kernel.trouble || notice;
    if (this.#notice.textContent !== words) this.#notice.textContent = words;
    this.root.classList.toggle("sdax-gone", kernel.isOutOfDate);
  }

  showScene() {
    this.graph.show(this.model.get("scene"), this.model.get("paints"));
  }

  showPage() {
    const isNew = this.pages.tab !== this.model.get("page").tab;
    this.pages.show(this.model.get("page"));
    const row = this.pages.mark(this.kernel.node);
    if (row && isNew) this.pages.reveal(row);
  }

  showDetails(details) {
    if (details.node !== this.kernel.node) return;
    this.#details = details;
    showHtml(this.#about, details.html);
    this.showControls();
  }

  #click({ target }) {
    const key = target.closest("[data-node]")?.dataset.node;
    if (key && !target.closest("summary")) this.choose(key);
  }

  #key(event) {
    const { key, target } = event;
    if (key === "Escape") this.choose(null);
    else if (key === "/" && target !== this.graph.search.input) this.graph.search.input.focus();
    else if (key === "Enter" && target.matches("tr[data-node]")) this.choose(target.dataset.node);
    else return;
    event.preventDefault();
  }
}

export function render({ model, el }) {
  const explorer = new Explorer(model, el);
  el.append(explorer.root);
  const handlers = {
    "change:scene": () => explorer.showScene(),
    "change:paints": () => explorer.graph.paint(model.get("paints")),
    "change:page": () => explorer.showPage(),
    "change:heading": () => explorer.showControls(),
    "change:heard": () => explorer.kernel.noteNews(),
    "change:as_of": () => explorer.kernel.noteNews(),
    comm_live_update: () => explorer.kernel.noteCutOff(),
    "msg:custom": (details) => explorer.showDetails(details),
  };
  for (const [event, handler] of Object.entries(handlers)) model.on(event, handler);
  explorer.showScene();
  explorer.showPage();
  explorer.kernel.press("hello");
  explorer.kernel.noteNews();
  return () => {
    for (const [event, handler] of Object.entries(handlers)) model.off(event, handler);
    explorer.graph.stage.watcher.disconnect();
  };
}
