// What the page says to the kernel, and whether it is being heard.

const PATIENCE_MS = 700;

export class Kernel {
  /** What was last pressed, until the kernel has answered it. */
  awaited = null;
  isSlow = false;
  /** The chosen node's key. It goes with each message, so a press never acts on another. */
  node = null;
  #token = null;
  #timer = 0;

  constructor(model, host, onChange) {
    this.model = model;
    this.host = host;
    this.onChange = onChange;
  }

  /** ipywidgets puts this class on a view whose kernel has died or been restarted. */
  get isGone() {
    return this.host.classList.contains("jupyter-widgets-disconnected");
  }

  get isListening() {
    return !this.isGone && this.awaited === null;
  }

  tell(ask, extra = {}) {
    const token = Math.random().toString(36).slice(2);
    if (!this.isGone) this.model.send({ ask, node: this.node, token, ...extra });
    return token;
  }

  /** Tell the kernel, and disable every button until it has answered. */
  press(ask, extra) {
    this.#token = this.tell(ask, extra);
    this.awaited = ask;
    clearTimeout(this.#timer);
    this.#timer = setTimeout(() => {
      this.isSlow = this.awaited !== null;
      this.onChange();
    }, PATIENCE_MS);
    this.onChange();
  }

  noteAnswers() {
    if (this.model.get("heard").includes(this.#token)) {
      this.awaited = null;
      this.isSlow = false;
    }
    this.onChange();
  }
}
