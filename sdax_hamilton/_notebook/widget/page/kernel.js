// What the page says to the kernel, and whether it is being heard.

const PATIENCE_MS = 700;
/** While a run is live, the kernel sends the time every three seconds or so. */
const SILENCE_MS = 8000;
/** A silent kernel may only be stuck, and then these are worth sending all the same. */
const STOPS = new Set(["abort", "give up"]);

export class Kernel {
  /** What was last pressed, until the kernel has answered it. */
  awaited = null;
  /** The chosen node's key. It goes with each message, so a press never acts on another. */
  node = null;
  #page = Math.random().toString(36).slice(2);
  #sent = 0;
  #pressed = 0;
  #isSlow = false;
  #isSilent = false;
  #wasCutOff = false;
  #slowTimer = 0;
  #silenceTimer = 0;

  constructor(model, host, onChange) {
    this.model = model;
    this.host = host;
    this.onChange = onChange;
  }

  /** ipywidgets puts this class on a view that it draws from saved state, with no kernel. */
  get isGone() {
    return this.#wasCutOff || this.host.classList.contains("jupyter-widgets-disconnected");
  }

  /** Whether a button that asks for this can work now. */
  canTake(ask) {
    return !this.isGone && this.awaited === null && (!this.#isSilent || STOPS.has(ask));
  }

  get isOutOfDate() {
    return this.isGone || this.#isSilent;
  }

  /** What the user should know of the connection, if anything. */
  get trouble() {
    const asOf = `This is as of ${this.model.get("as_of")}.`;
    if (this.isGone) return `No longer live: the kernel has gone. ${asOf}`;
    if (this.#isSilent) return `No longer live: the kernel has died or is stuck. ${asOf}`;
    if (!this.#isSlow) return "";
    if (this.awaited !== "hello") return "Sent. The kernel will take it as soon as it is free.";
    if (!this.model.get("is_live") && this.node === null) return "";
    return "Waiting for the kernel. If it takes no click while a cell runs, use the stop button.";
  }

  tell(ask, extra = {}) {
    if (this.isGone) return;
    this.#sent += 1;
    this.model.send({ ask, node: this.node, page: this.#page, number: this.#sent, ...extra });
  }

  /** Tell the kernel, and disable every button until it has answered. */
  press(ask, extra) {
    this.tell(ask, extra);
    this.#pressed = this.#sent;
    this.awaited = ask;
    clearTimeout(this.#slowTimer);
    this.#slowTimer = setTimeout(() => {
      this.#isSlow = this.awaited !== null;
      this.onChange();
    }, PATIENCE_MS);
    this.onChange();
  }

  /**
   * The kernel is being restarted; a crash gives no such sign. ipywidgets would put its class on
   * the view now too, but anywidget has removed the view's listeners.
   */
  noteCutOff() {
    this.#wasCutOff = true;
    this.onChange();
  }

  /** Something has come from the kernel. */
  noteNews() {
    if (this.model.get("heard")[this.#page] >= this.#pressed) {
      this.awaited = null;
      this.#isSlow = false;
    }
    this.#isSilent = false;
    this.#wasCutOff = false;
    clearTimeout(this.#silenceTimer);
    this.#silenceTimer = setTimeout(() => {
      this.#isSilent = this.model.get("is_live");
      this.onChange();
    }, SILENCE_MS);
    this.onChange();
  }
}
