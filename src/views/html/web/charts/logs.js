// The marks on the curves of `memory-logger --plot`: x for output, and o for a stack.

const LOG_CHART_HEIGHT = 440;
const LOG_MARK_REACH = 8;
/** Among more marks than this, labels are so many pixels apart. */
const LOG_CROWD = 200, LOG_CROWD_GAP = 150;

/**
 * @typedef {{kind: string, time_s: number, bytes: number, text: string}} LogMark
 * @typedef {{dark: boolean, legend: string, legend_chosen: boolean, rotate_text: number,
 *   trim_text: number, move_text: number[]}} LogLook
 * @typedef {{mark: LogMark, series: SeriesInfo, x: number, y: number}} PlacedLogMark
 */

/** @param {LogMark} mark */
function logMarkLine({ text }) {
  return visibleText(text.trim().split(/[\r\n]/, 1)[0]).replace(/^#0 +(0x[0-9a-f]+ in )?/, "");
}

class LogMarks {
  /** @param {Chart} chart @param {{marks: LogMark[]}[]} logs @param {LogLook} look */
  constructor(chart, logs, look) {
    this.chart = chart;
    this.logs = logs;
    this.look = look;
    /** @type {PlacedLogMark[]} Those in view, from left to right. */
    this.placed = [];
  }

  place() {
    const { info, hidden, scales } = this.chart;
    const scale = scales.get("bytes");
    this.placed = info.series.flatMap((series, i) => (!scale || hidden.has(series.id) ? []
      : this.logs[i].marks.filter(({ time_s: time }) => time >= axis.from && time <= axis.to)
        .map((mark) => ({ mark, series, x: axis.x(mark.time_s), y: scale.y(mark.bytes) }))));
    this.placed.sort((a, b) => a.x - b.x);
  }

  /** @param {CanvasRenderingContext2D} pen */
  draw(pen) {
    this.place();
    const taken = new Set();
    pen.lineWidth = 1.5;
    for (const { mark, series, x, y } of this.placed) {
      const cell = `${mark.kind} ${series.id} ${Math.round(x / 6)} ${Math.round(y / 6)}`;
      if (taken.has(cell)) continue;
      taken.add(cell);
      pen.strokeStyle = this.chart.colour(series);
      pen.beginPath();
      if (mark.kind === "pstack") pen.arc(x, y, 5, 0, 2 * Math.PI);
      for (const side of mark.kind === "stdout" ? [-4, 4] : []) {
        pen.moveTo(x - 4, y + side);
        pen.lineTo(x + 4, y - side);
      }
      pen.stroke();
    }
    this.drawLabels(pen);
  }

  /**
   * Those that would cover another are left out.
   * @param {CanvasRenderingContext2D} pen
   */
  drawLabels(pen) {
    const { rotate_text: degrees, trim_text: letters, move_text: [right, up] } = this.look;
    const angle = (degrees * Math.PI) / 180;
    const [cos, sin] = [Math.cos(angle), Math.sin(angle)];
    /** @type {{along: number, across: number, width: number}[]} */
    const written = [];
    const gap = this.placed.length > LOG_CROWD ? LOG_CROWD_GAP : 0;
    let latestX = -Infinity;
    pen.textAlign = "left";
    for (const { mark, series, x, y } of letters ? this.placed : []) {
      const [along, across] = [x * cos - y * sin, x * sin + y * cos];
      if (x < latestX + gap || written.some((other) => Math.abs(other.across - across) < 13 &&
        Math.abs(other.along - along) < other.width)) continue;
      const words = [...logMarkLine(mark)].slice(0, letters).join("");
      written.push({ along, across, width: pen.measureText(words).width + 12 });
      latestX = x;
      pen.save();
      pen.translate(x + right, y - up);
      pen.rotate(-angle);
      pen.fillStyle = this.chart.colour(series);
      pen.fillText(words, 8, -6);
      pen.restore();
    }
  }

  /**
   * The nearest, and those at the same place.
   * @param {number} x @param {number} y
   */
  at(x, y) {
    const distance = (/** @type {PlacedLogMark} */ one) => Math.hypot(one.x - x, one.y - y);
    const near = this.placed.filter((one) => distance(one) <= LOG_MARK_REACH);
    const least = Math.min(...near.map(distance));
    return near.filter((one) => distance(one) === least);
  }

  /** @param {number} x @param {number} y */
  tip(x, y) {
    const found = this.at(x, y);
    return found.length ? el("div", {},
      ...found.map(({ mark }) => el("p", { class: "mono" }, shortDetail(logMarkLine(mark)))),
      el("p", { class: "note" }, "Click to open.")) : null;
  }

  /** @param {PlacedLogMark[]} found */
  open(found) {
    if (!found.length) return false;
    const [{ mark: first }] = found;
    choose(first.time_s);
    showPopup(`${formatBytes(first.bytes)} at ${momentWords(first.time_s)}`,
      ...found.map(({ mark, series }) => el("article", { class: "moment" },
        el("p", { class: "muted" },
          `${mark.kind === "stdout" ? "Output" : "Stack"} of ${series.label}`),
        el("pre", {}, mark.text.replace(/\r+\n?/g, "\n")))));
    return true;
  }

  /**
   * Enter opens the marks nearest to the chosen time.
   * @param {KeyboardEvent} event
   */
  key({ key }) {
    const x = axis.x(axis.chosen ?? axis.from);
    const [nearest] = [...this.placed].sort((a, b) => Math.abs(a.x - x) - Math.abs(b.x - x));
    return key === "Enter" && this.open(this.placed.filter((one) => one.x === nearest.x));
  }
}

/**
 * The best place is the usual one, above the chart, where it covers nothing.
 * @param {Row} row @param {LogLook} look
 */
function placeLogLegend({ element, tools, canvas }, { legend, legend_chosen: chosen }) {
  if (!chosen || legend === "best") return;
  element.append(el("div", { class: "with-legend", "data-place": legend }, canvas, tools));
}

async function addLogMarks() {
  const chart = chartOfId.get("logs");
  const part = await source.part("logs");
  if (!chart || !part) return;
  const marks = new LogMarks(chart, part.logs, part.look);
  const { options } = chart.row;
  const { draw, hover } = options;
  options.draw = (pen, row) => {
    draw(pen, row);
    marks.draw(pen);
  };
  options.hover = (x, y) => marks.tip(x, y) ?? hover?.(x, y) ?? null;
  options.click = (x, y) => marks.open(marks.at(x, y));
  options.key = (event) => marks.key(event);
  if (part.logs.some((/** @type {{marks: LogMark[]}} */ log) => log.marks.length))
    chart.headroom = 70;
  chart.row.setHeight(LOG_CHART_HEIGHT);
  placeLogLegend(chart.row, part.look);
  if (part.look.dark) applyTheme(true);
}
