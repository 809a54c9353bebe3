// A row of marks. Those too close to tell apart are drawn, and opened, as one.

const MARK_ROW = 24;
const MARK_CELL = 8;

/**
 * @template {{time_s: number, count?: number}} Item
 * @typedef {object} MarkKind
 * @property {string} title
 * @property {number} place Among the rows of marks.
 * @property {number} [cell] Within about so many pixels, marks are one.
 * @property {(item: Item) => number} [weight] Of a group, the heaviest is the one drawn.
 * @property {(item: Item) => {shape: string, colour: string, text?: string}} look
 * @property {(items: Item[], lead: Item) => Node} tip
 * @property {(items: Item[], lead: Item) => unknown} open
 */

/**
 * @param {CanvasRenderingContext2D} pen @param {string} shape
 * @param {number} x @param {number} y
 */
function drawMarkShape(pen, shape, x, y) {
  /** @type {Record<string, number[][]>} */
  const outlines = {
    diamond: [[0, -6], [6, 0], [0, 6], [-6, 0]],
    triangle: [[0, -6], [6, 5], [-6, 5]],
    flag: [[-1, 6], [-1, -6], [7, -3], [1, 0], [1, 6]],
    square: [[-4, -4], [4, -4], [4, 4], [-4, 4]],
    tick: [[-1, -5], [1, -5], [1, 5], [-1, 5]],
  };
  pen.beginPath();
  for (const [dx, dy] of outlines[shape] ?? []) pen.lineTo(x + dx, y + dy);
  if (!outlines[shape]) pen.arc(x, y, shape === "dot" ? 2 : 3.5, 0, 2 * Math.PI);
  if (shape === "ring") pen.stroke();
  else pen.fill();
}

/** @template {{time_s: number, count?: number}} Item */
class MarkRow {
  /** @param {MarkKind<Item>} kind */
  constructor(kind) {
    this.kind = kind;
    /** @type {Item[]} */
    this.items = [];
    /** @type {number[]} */
    this.times = [];
    /** @type {Row | null} */
    this.row = null;
    /** Shown while nothing is in view. */
    this.hint = "";
  }

  /** @param {Item[]} items Oldest first. @param {boolean} needed Whether to appear without any. */
  set(items, needed = false) {
    this.items = items;
    this.times = items.map((item) => item.time_s);
    if (!this.row && (items.length || needed)) this.appear();
    this.row?.redraw();
  }

  appear() {
    const { title, place } = this.kind;
    this.row = addRow({
      section: "Events", order: -10, title, bare: true, height: MARK_ROW,
      draw: (pen) => this.draw(pen),
      hover: (x) => this.withGroupAt(x, this.kind.tip) ?? null,
      click: (x) => this.open(x),
      key: (event) => this.key(event),
    });
    const { element, section } = this.row;
    element.dataset.place = String(place);
    const rows = /** @type {HTMLElement[]} */ ([...section.body.children]);
    rows.find((other) => Number(other.dataset.place) > place)?.before(element);
  }

  /** Those in view. */
  groups() {
    const { weight, cell: pixels = MARK_CELL } = this.kind;
    const cell = 2 ** Math.round(Math.log2(pixels * axis.perPixel()));
    const last = bisect(this.times, axis.to + axis.perPixel());
    const groups = [];
    let first = bisect(this.times, axis.from - axis.perPixel());
    for (let end; first < last; first = end) {
      const cellEnd = (Math.floor(this.times[first] / cell) + 1) * cell;
      end = clamp(bisect(this.times, cellEnd), first + 1, last);
      let lead = this.items[first];
      for (let i = first + 1; weight && i < end; i++)
        if (weight(this.items[i]) > weight(lead)) lead = this.items[i];
      groups.push({ first, end, lead, x: axis.x(lead.time_s), weight: weight?.(lead) ?? 0 });
    }
    return groups;
  }

  /** @param {CanvasRenderingContext2D} pen */
  draw(pen) {
    const y = MARK_ROW / 2;
    const groups = this.groups();
    pen.fillStyle = theme.muted;
    pen.fillText(this.kind.title, 12, y);
    if (!groups.length) pen.fillText(this.hint, axis.left + 4, y);
    let written = axis.left; // up to where there is text
    groups.forEach(({ lead, x }, i) => {
      const { text } = this.kind.look(lead);
      if (!text) return;
      const after = (groups[i + 1]?.x ?? axis.width) - x - 20;
      const before = x - Math.max(written, groups[i - 1]?.x ?? 0) - 24;
      const leftwards = after < 100 && before > after;
      const room = Math.min(leftwards ? before : after, 320);
      if (room < 50) return;
      const shown = fitText(pen, text, room);
      pen.textAlign = leftwards ? "right" : "left";
      pen.fillText(shown, x + (leftwards ? -10 : 10), y);
      written = leftwards ? x : x + pen.measureText(shown).width;
    });
    pen.lineWidth = 1.5;
    for (const { lead, x } of groups.sort((a, b) => a.weight - b.weight)) {
      const { shape, colour } = this.kind.look(lead);
      pen.fillStyle = pen.strokeStyle = colour;
      drawMarkShape(pen, shape, Math.round(x), y);
    }
  }

  /**
   * @template Result
   * @param {number} x @param {(items: Item[], lead: Item) => Result} use
   */
  withGroupAt(x, use) {
    const near = this.groups().filter((group) => Math.abs(group.x - x) <= MARK_CELL);
    const [group] = near.sort((a, b) => Math.abs(a.x - x) - Math.abs(b.x - x));
    return group && use(this.items.slice(group.first, group.end), group.lead);
  }

  /** @param {number} x */
  open(x) {
    return Boolean(this.withGroupAt(x, (items, lead) => {
      choose(lead.time_s);
      guarded(() => this.kind.open(items, lead));
      return true;
    }));
  }

  /**
   * Arrows go from mark to mark, and Enter opens the one at the chosen time, or else the first.
   * @param {KeyboardEvent} event
   */
  key({ key, shiftKey }) {
    const groups = this.groups();
    const x = axis.chosen == null ? -Infinity : axis.x(axis.chosen);
    if (key === "Enter" || key === " ") return this.open(x) || this.open(groups[0]?.x ?? x);
    const next = key === "ArrowRight" ? groups.find((group) => group.x > x + 0.5)
      : key === "ArrowLeft" ? groups.reverse().find((group) => group.x < x - 0.5 || x < 0) : null;
    if (!next || shiftKey || !this.row) return false;
    readRowAt(this.row, next.lead.time_s);
    return true;
  }
}

/**
 * Keeps an answer about the whole run, and from a server a finer one about the range in view.
 * @template Answer
 * @param {string} name
 * @param {(points: number) => Record<string, number>} params
 * @param {(answer: Answer) => unknown} show
 * @param {(whole: Answer) => boolean} complete Whether zooming can add nothing to it.
 * @param {(whole: Answer) => unknown} adopt Is given each new answer about the whole run.
 */
function followMoments(name, params, show, complete, adopt = () => undefined) {
  /** @type {Answer | null} */
  let whole = null;
  const load = latest(async () => {
    if (!whole) return;
    const range = { from: axis.from, to: axis.to };
    const asks = source.served && axis.zoomed() && !complete(whole);
    show(asks ? await source.ask(name, { ...range, ...params(axis.right - axis.left) }) : whole);
  });
  const refresh = latest(async () => {
    const answer = await wholeAnswer(name, params(1000));
    if (answer) adopt(answer);
    if (answer && !whole) show(answer); // so that its rows appear, whatever is in view
    whole = answer;
    await load();
  });
  listen("run", refresh);
  listen("range", load);
  return refresh();
}
