// A heat map with a row for each rank. A click on a row opens that rank in a chart.

/**
 * @typedef {{label: string, rank: number | null, suspect: boolean, series: string,
 *     host: string | null, gpu: number | null, max: (number | null)[],
 *     values?: Float64Array}} HeatRow
 * @typedef {{from_s: number, to_s: number, unit: string, rows: HeatRow[]}} Heat
 */

const HEAT_ORDER = 5;
const HEAT_HEIGHT = 256;
const HEAT_MARGIN = 6;
const HEAT_CELL = 2; // pixels wide, so that a single one is seen
/** From low to high. Lightness alone orders them, and the highest stands out from the page. */
const HEAT_RAMPS = {
  light: ["#d3e3f4", "#a0c7e8", "#5ba3d9", "#2f6fbb", "#3b3592", "#33094d"],
  dark: ["#2f3a6b", "#365c99", "#2a7f8e", "#2fab80", "#8cc75f", "#e6d660"],
};

/** @returns {string[]} */
function heatRamp() {
  return theme.dark ? HEAT_RAMPS.dark : HEAT_RAMPS.light;
}

/** The ramp as 256 pixels. */
function heatPixels() {
  const pen = /** @type {CanvasRenderingContext2D} */ (
    el("canvas", { width: 256, height: 1 }).getContext("2d"));
  const gradient = (pen.fillStyle = pen.createLinearGradient(0, 0, 256, 0));
  heatRamp().forEach((colour, i, all) => gradient.addColorStop(i / (all.length - 1), colour));
  pen.fillRect(0, 0, 256, 1);
  return new Int32Array(pen.getImageData(0, 0, 256, 1).data.buffer);
}

/** @param {Float64Array} cells */
function cellExtremes(cells) {
  const found = Float64Array.of(Infinity, -Infinity); // variables would be boxed at every cell
  for (let i = 0; i < cells.length; i++) {
    if (cells[i] < found[0] && cells[i] > -Infinity) found[0] = cells[i];
    if (cells[i] > found[1]) found[1] = cells[i];
  }
  return found;
}

/**
 * One line. A cell with both values and a gap is half blank, so that neither hides the other.
 * @param {Int32Array} out @param {Float64Array} cells @param {Uint8Array} gaps
 * @param {number} first @param {number} end
 * @param {Int32Array} ramp @param {number} least @param {number} perUnit
 */
function colourCells(out, cells, gaps, first, end, ramp, least, perUnit) {
  for (let i = first; i < end; i++) {
    const at = i * HEAT_CELL;
    if (cells[i] > -Infinity) out[at] = out[at + 1] = ramp[((cells[i] - least) * perUnit) | 0];
    else out[at] = out[at + 1] = 0;
    if (gaps[i]) out[i > first && gaps[i - 1] ? at : at + 1] = 0;
  }
}

class HeatMap {
  /** @param {Run} run */
  constructor(run) {
    this.run = run;
    this.info = run.heat[0];
    this.data = new HeatData();
    this.image = el("canvas");
    this.pixels = new Int32Array();
    /** The highest value in each column of each line of pixels, or -Infinity. */
    this.cells = new Float64Array();
    this.gaps = new Uint8Array();
    this.picture = new ImageData(1, 1);
    /** The row that the keyboard is on, or -1. */
    this.cursor = -1;
    this.row = addRow({
      section: "Ranks",
      order: HEAT_ORDER,
      title: "Heat map",
      height: HEAT_HEIGHT,
      draw: (pen) => this.draw(pen),
      load: (from, to, points) => this.data.load(this.info.id, from, to, points),
      hover: (x, y) => this.reading(x, this.rowAt(x, y)),
      click: (x, y) => this.open(this.rowAt(x, y)),
      key: (event) => this.key(event),
    });
    this.row.canvas.setAttribute("aria-label",
      "Heat map of ranks. The up and down arrows pick a rank, and Enter opens it");
    this.row.canvas.addEventListener("blur", () => this.pick(-1));
    this.low = el("span");
    this.high = el("span");
    this.ends = ["", ""];
    listen("range", () => this.nameEnds());
    this.ramp = el("span", { class: "ramp" });
    this.choice = el("select", { "aria-label": "What the heat map shows" });
    this.choice.addEventListener("change", () => {
      this.info = run.heat[this.choice.selectedIndex];
      this.row.reload();
    });
    this.row.tools.append(this.choice,
      el("span", { class: "entry" }, this.low, this.ramp, this.high),
      el("span", { class: "entry" }, "Click a row to open that rank"));
    this.update();
    this.recolour();
  }

  update() {
    const { heat } = this.run;
    refill(this.choice, heat, () =>
      heat.map(({ id, title }) => el("option", { value: id }, title)));
    this.info = heat.find(({ id }) => id === this.info.id) ?? heat[0];
    if (this.choice.value !== this.info.id) this.choice.value = this.info.id;
  }

  recolour() {
    this.pixels = heatPixels();
    this.ramp.style.background = `linear-gradient(to right, ${heatRamp().join()})`;
  }

  /** With more ranks than pixels, neighbours share a line, which shows their highest. */
  layout() {
    const { length } = this.data.rows();
    const perLine = Math.max(1, Math.ceil(length / (HEAT_HEIGHT * 2)));
    const lines = Math.ceil(length / perLine);
    return { perLine, lines, thickness: clamp(Math.floor(HEAT_HEIGHT / lines), 1, 14) };
  }

  /** @param {number} x @param {number} y */
  rowAt(x, y) {
    const { perLine, lines, thickness } = this.layout();
    const line = Math.floor((y - HEAT_MARGIN) / thickness);
    if (line < 0 || line >= lines || x > axis.right) return -1;
    const values = this.data.rows().slice(line * perLine, (line + 1) * perLine)
      .map((_, i) => this.valueAt(line * perLine + i, x));
    return line * perLine + values.indexOf(Math.max(...values));
  }

  /** @param {number} index @param {number} x */
  valueAt(index, x) {
    const cells = new Float64Array(1).fill(-Infinity);
    const [from, to] = [axis.time(x - HEAT_CELL / 2), axis.time(x + HEAT_CELL / 2)];
    this.data.raise(cells, index, from, to, new Uint8Array(1));
    return cells[0];
  }

  /** @param {number} x @param {number} index */
  reading(x, index) {
    const row = this.data.rows()[index];
    if (!row) return null;
    if (x < axis.left) return el("div", {}, row.label);
    const value = this.valueAt(index, x);
    return el("div", {}, timeHeading(axis.time(x)), el("div", { class: "reading" },
      el("span", {}, row.label),
      el("strong", {}, value > -Infinity ? formatValue(value, this.data.unit()) : "no data")));
  }

  /** @param {number} index */
  open(index) {
    const row = this.data.rows()[index];
    if (!row) return false;
    openRank(this.run, row, this.info);
    return true;
  }

  /** @param {number} index */
  pick(index) {
    this.cursor = index;
    this.row.redraw();
  }

  /** @param {KeyboardEvent} event */
  key(event) {
    if (event.key === "Enter") return this.open(this.cursor);
    const step = { ArrowUp: -1, ArrowDown: 1, PageUp: -16, PageDown: 16 }[event.key];
    const last = this.data.rows().length - 1;
    if (!step || (step < 0 ? this.cursor <= 0 : this.cursor >= last)) return false;
    this.pick(clamp(this.cursor + step, 0, last));
    const { perLine, thickness } = this.layout();
    this.row.keyboardY = HEAT_MARGIN + (Math.floor(this.cursor / perLine) + 0.5) * thickness;
    readRowAt(this.row, axis.chosen ?? (axis.from + axis.to) / 2);
    return true;
  }

  /** The values at the ends of the ramp. */
  range() {
    const [least, most] = cellExtremes(this.cells);
    if (axis.fitted || least > most) return [least, most];
    // Stretching a narrow spread over all colours would make noise look like trouble.
    return this.data.unit() === "percent" ? [0, Math.max(most, 100)]
      : [least, Math.max(most, least * 1.5)];
  }

  /** @param {number} width @param {number} lines @param {number} perLine */
  paintImage(width, lines, perLine) {
    if (this.picture.width !== width * HEAT_CELL || this.picture.height !== lines) {
      this.cells = new Float64Array(width * lines);
      this.gaps = new Uint8Array(width * lines);
      this.picture = new ImageData(width * HEAT_CELL, lines);
      Object.assign(this.image, { width: width * HEAT_CELL, height: lines });
    }
    const { cells, gaps, pixels } = this;
    cells.fill(-Infinity);
    gaps.fill(0);
    this.data.rows().forEach((_, i) => {
      const start = Math.floor(i / perLine) * width;
      this.data.raise(cells.subarray(start, start + width), i, axis.from, axis.to,
        gaps.subarray(start, start + width));
    });
    if (perLine > 1) gaps.fill(0); // one rank that has ended would stripe the line
    const [least, most] = this.range();
    const out = new Int32Array(this.picture.data.buffer);
    const perUnit = 255 / (most - least || 1);
    for (let start = 0; start < cells.length; start += width)
      colourCells(out, cells, gaps, start, start + width, pixels, least, perUnit);
    this.image.getContext("2d")?.putImageData(this.picture, 0, 0);
    this.ends = [least, most].map((value) =>
      (least <= most ? formatValue(value, this.data.unit()) : ""));
    if (!axis.settling) this.nameEnds();
  }

  /** Like the ruler's text, they wait for a zoom to pause. */
  nameEnds() {
    setText(this.low, this.ends[0]);
    setText(this.high, this.ends[1]);
  }

  /**
   * Names the suspects, and rows at even steps where there is room.
   * @param {CanvasRenderingContext2D} pen
   */
  drawLabels(pen) {
    const rows = this.data.rows();
    const { perLine, thickness } = this.layout();
    const every = perLine * 2 ** Math.ceil(Math.log2(thickness < 14 ? 24 / thickness : 1));
    /** @type {number[]} */
    const taken = [];
    pen.textAlign = "right";
    for (const suspects of [true, false])
      rows.forEach((row, i) => {
        const y = HEAT_MARGIN + (Math.floor(i / perLine) + 0.5) * thickness;
        if (suspects ? !row.suspect : i % every) return;
        if (taken.some((other) => Math.abs(other - y) < 12)) return;
        taken.push(y);
        pen.fillStyle = suspects ? theme.danger : theme.muted;
        pen.font = suspects ? `bold ${theme.font}` : theme.font;
        const label = row.label.replace(/^(rank \d+),.*/s, "$1");
        pen.fillText(fitText(pen, label, axis.left - 10), axis.left - 8, y);
      });
  }

  /** @param {CanvasRenderingContext2D} pen */
  draw(pen) {
    const rows = this.data.rows();
    if (!rows.length) return;
    const { perLine, lines, thickness } = this.layout();
    const width = axis.right - axis.left;
    this.row.setHeight(lines * thickness + 2 * HEAT_MARGIN);
    this.paintImage(Math.ceil(width / HEAT_CELL), lines, perLine);
    pen.imageSmoothingEnabled = false;
    pen.drawImage(this.image, axis.left, HEAT_MARGIN, width, lines * thickness);
    this.drawLabels(pen);
    if (this.cursor < 0) return;
    const top = HEAT_MARGIN + Math.floor(this.cursor / perLine) * thickness;
    pen.strokeStyle = theme.text;
    pen.strokeRect(axis.left - 0.5, top - 0.5, width + 1, thickness + 1);
  }
}

/** @param {Run} run */
function addHeat(run) {
  /** @type {HeatMap | null} */
  let map = null;
  const update = () => run.heat.length && (map ??= new HeatMap(run)).update();
  update();
  listen("run", update);
  listen("theme", () => map?.recolour());
}
