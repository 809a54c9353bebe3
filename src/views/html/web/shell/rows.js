// Foldable sections, the rows in them, and the frames in which those in view are drawn.

/** @typedef {{element: HTMLElement, body: HTMLElement, tools: HTMLElement, title: string,
 *     order: number, fold: (folded: boolean) => void}} Section */

/** @type {Map<HTMLElement, Section[]>} */
const pageSections = new Map();
/** @type {Map<Element, Row>} */
const rowOfCanvas = new Map();
const nextFrame = { asked: false, all: false, idle: 0 };
const IDLE_MS = 300;
const TALLEST_UNSEEN = 2000;

/**
 * @param {HTMLElement} parent @param {string} title @param {number} order @param {boolean} folded
 * @returns {Section}
 */
function sectionOf(parent, title, order, folded) {
  const siblings = pageSections.get(parent) ?? [];
  const known = siblings.find((section) => section.title === title);
  if (known) return known;
  const body = el("div", { class: "body" });
  const tools = el("div", { class: "toolbar" });
  const toggle = button(title, () => fold(!body.hidden), { class: "fold" });
  const heading = el("header", {}, el("h2", {}, toggle), tools);
  const element = el("section", { "aria-label": title }, heading, body);
  const fold = (/** @type {boolean} */ hide) => {
    body.hidden = tools.hidden = hide;
    toggle.setAttribute("aria-expanded", String(!hide));
  };
  fold(folded);
  const section = { element, body, tools, title, order, fold };
  parent.insertBefore(element, siblings.find((other) => other.order > order)?.element ?? null);
  pageSections.set(parent, [...siblings, section].sort((a, b) => a.order - b.order));
  return section;
}

class Row {
  /** @param {RowOptions} options @param {Section} section */
  constructor(options, section) {
    this.options = options;
    this.section = section;
    this.height = 0;
    this.inView = false;
    /** Where the arrow keys read it. */
    this.keyboardY = 8;
    this.drawn = false;
    this.loaded = false;
    this.canvas = el("canvas", { tabindex: 0, role: "img", "aria-label": options.title });
    this.canvas.width = 0;
    /** Above the canvas, after the title: for a legend or buttons. */
    this.tools = el("div", { class: "legend" });
    this.pinButton = button("Pin", () => this.pin(!this.element.classList.contains("pinned")), {
      class: "plain pin",
      title: "Keep it in view while scrolling through the other rows",
    });
    const heading = !options.bare &&
      el("header", {}, el("h3", {}, options.title), this.tools, this.pinButton);
    this.element = el("div", { class: "row" }, heading, this.canvas);
    this.fetch = latest(async () => {
      const points = Math.ceil(axis.right - axis.left);
      await options.load?.(axis.from, axis.to, clamp(points, 1, 4096));
      this.redraw();
    });
    // The page is busy until it is known whether the row must be drawn.
    countWork(1);
    requestAnimationFrame(() => requestAnimationFrame(() => countWork(-1)));
    this.observer = new IntersectionObserver((entries) => {
      this.inView = entries[entries.length - 1].isIntersecting;
      redrawCursors();
    }, { rootMargin: "-80px 0px 0px" }); // the ruler covers that
    this.observer.observe(this.canvas);
    this.setHeight(options.height);
    rowOfCanvas.set(this.canvas, this);
    section.body.append(this.element);
    section.element.hidden = byId("timeline").hidden = false;
  }

  /** @param {number} height */
  setHeight(height) {
    if (height === this.height) return;
    this.height = height;
    this.canvas.style.height = `${height}px`;
    this.redraw();
  }

  redraw() {
    this.drawn = false;
    redrawCursors();
  }

  /** Has `load` called again. */
  reload() {
    this.loaded = false;
    this.redraw();
  }

  /** Unfolds its section, and scrolls to it. */
  reveal() {
    this.section.fold(false);
    this.element.scrollIntoView({ block: "nearest" });
  }

  /**
   * One row at a time can stay below the ticks, to be read against rows far down.
   * @param {boolean} pinned
   */
  pin(pinned) {
    for (const row of rowOfCanvas.values()) {
      row.element.classList.toggle("pinned", pinned && row === this);
      row.pinButton.textContent = pinned && row === this ? "Unpin" : "Pin";
      row.section.element.classList.toggle("holds-pinned", pinned && row.section === this.section);
    }
    const height = pinned ? this.element.offsetHeight : 0;
    document.documentElement.style.setProperty("--pinned", `${height}px`);
  }

  remove() {
    if (this.element.classList.contains("pinned")) this.pin(false);
    this.observer.disconnect();
    rowOfCanvas.delete(this.canvas);
    this.element.remove();
    this.section.element.hidden = !this.section.body.firstChild;
  }

  /** @param {number[]} gridTimes */
  paint(gridTimes) {
    if (!this.loaded && this.options.load) this.fetch();
    this.loaded = this.drawn = true;
    const pen = freshPen(this.canvas, axis.width, this.height);
    pen.fillStyle = theme.grid;
    for (const time of gridTimes) pen.fillRect(Math.round(axis.x(time)), 0, 1, this.height);
    pen.save();
    guarded(() => this.options.draw(pen, this));
    pen.restore();
  }
}

/** Draws all rows in view again, in the next frame. */
function redraw() {
  nextFrame.all = true;
  redrawCursors();
}

function reloadRows() {
  for (const row of rowOfCanvas.values()) row.loaded = false;
  redraw();
}

/** Asks for a frame, in which only what has changed is drawn. */
function redrawCursors() {
  if (nextFrame.asked) return;
  nextFrame.asked = true;
  countWork(1);
  requestAnimationFrame(() => {
    const { all } = nextFrame;
    nextFrame.asked = nextFrame.all = false;
    const { times } = rulerTicks();
    for (const row of rowOfCanvas.values()) {
      row.drawn &&= !all;
      if (row.inView && !row.drawn) row.paint(times);
    }
    drawRuler(all);
    clearTimeout(nextFrame.idle);
    nextFrame.idle = setTimeout(paintOutOfView, all ? IDLE_MS : IDLE_MS / 10);
    countWork(-1);
  });
}

/** When nothing moves, the other rows follow one by one: for printing, and for quick scrolling. */
function paintOutOfView() {
  if (source.live || axis.settling) return;
  const row = [...rowOfCanvas.values()].find((one) =>
    !one.drawn && one.height < TALLEST_UNSEEN && one.canvas.offsetParent);
  if (!row) return;
  row.paint(rulerTicks().times);
  redrawCursors();
}
