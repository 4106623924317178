// Makes elements. A child that is a string becomes text, never markup.

const SVG = "http://www.w3.org/2000/svg";

function filled(made, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) made.setAttribute(name, value);
  made.append(...children);
  return made;
}

export function element(tag, attributes = {}, ...children) {
  return filled(document.createElement(tag), attributes, children);
}

export function svgElement(tag, attributes = {}, ...children) {
  return filled(document.createElementNS(SVG, tag), attributes, children);
}

/** A `div` of the class `sdax-NAME`. */
export function part(name, ...children) {
  return element("div", { class: `sdax-${name}` }, ...children);
}

export function button(label, action, attributes = {}) {
  const made = element("button", { type: "button", ...attributes }, label);
  made.addEventListener("click", action);
  return made;
}

/** A row of the buttons that the kernel offers. */
export class Buttons {
  root = part("buttons");
  #buttons = new Map();

  constructor(kernel) {
    this.kernel = kernel;
  }

  /** A button is kept while it is offered, and never given `disabled`: both would drop the focus. */
  show(offered) {
    for (const [ask, old] of this.#buttons) {
      if (offered.some((each) => each.ask === ask)) continue;
      old.remove();
      this.#buttons.delete(ask);
    }
    offered.forEach(({ ask, label, tip, enabled }, index) => {
      if (!this.#buttons.has(ask)) {
        this.#buttons.set(ask, this.#make(ask));
        this.root.insertBefore(this.#buttons.get(ask), this.root.children[index] ?? null);
      }
      const shown = this.#buttons.get(ask);
      if (shown.textContent !== label) shown.textContent = label;
      shown.title = tip;
      shown.ariaBusy = this.kernel.awaited === ask;
      shown.ariaDisabled = !(enabled && this.kernel.canTake(ask));
    });
  }

  #make(ask) {
    const press = (event) => {
      const isSecondOfTwo = event.detail > 1;
      if (event.currentTarget.ariaDisabled !== "true" && !isSecondOfTwo) this.kernel.press(ask);
    };
    return button("", press, { "data-ask": ask });
  }
}
