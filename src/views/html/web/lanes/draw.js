// Draws one row of pieces, in time that depends on the pixels and not on the pieces.

const LANE_ROW = 18;
const PIECE_HEIGHT = LANE_ROW - 1;
const LETTER_WIDTH = 6.2;

/**
 * Measuring labels is what a frame can least afford.
 * @type {Map<string, number>}
 */
const labelWidths = new Map();

/** @param {CanvasRenderingContext2D} pen @param {string} text */
function labelWidth(pen, text) {
  if (labelWidths.size > 10000) labelWidths.clear();
  const width = labelWidths.get(text) ?? pen.measureText(text).width;
  labelWidths.set(text, width);
  return width;
}

/**
 * Names get colours in the order of their first use, so that a few never share one.
 * @type {Map<string, number>}
 */
const pieceColours = new Map();

/** @param {PieceName} name */
function pieceColour(name) {
  if (!pieceColours.has(name.name)) pieceColours.set(name.name, pieceColours.size);
  return theme.fills[(pieceColours.get(name.name) ?? 0) % theme.fills.length];
}

/**
 * Far beyond the canvas, coordinates would lose their precision.
 * @param {number} time
 */
function laneX(time) {
  return clamp(axis.x(time), axis.left - 8, axis.right + 8);
}

/**
 * @param {CanvasRenderingContext2D} pen @param {string} text
 * @param {number} left @param {number} right @param {number} top
 */
function drawPieceLabel(pen, text, left, right, top) {
  const start = Math.max(left, axis.left) + 4;
  const room = Math.min(right, axis.right) - start - 2;
  if (room < 22) return;
  const width = labelWidth(pen, text);
  const letters = Math.floor((text.length * (room - 10)) / width);
  pen.fillStyle = theme.onFill;
  if (width <= room) pen.fillText(text, start, top + 9);
  else if (letters > 2) pen.fillText(`${text.slice(0, letters)}…`, start, top + 9, room);
}

/**
 * @param {CanvasRenderingContext2D} pen @param {PieceRow} row @param {number} i
 * @param {number} top
 */
function drawSpan(pen, row, i, top) {
  const [left, right] = [laneX(row.begins[i]), laneX(row.ends[i])];
  const width = right - left;
  const name = row.name(i);
  pen.fillStyle = pieceColour(name);
  pen.fillRect(left, top, width > 4 ? width - 1 : Math.max(width, 1.5), PIECE_HEIGHT);
  const failed = row.errors[i + 1] > row.errors[i];
  if (row.isOpen(i)) {
    pen.strokeStyle = theme.text;
    pen.setLineDash([3, 3]);
    pen.strokeRect(left + 0.5, top + 0.5, Math.max(width, 3) - 1, PIECE_HEIGHT - 1);
    pen.setLineDash([]);
  }
  const suffix = row.isOpen(i) ? " (open)" : failed ? " (failed)" : "";
  drawPieceLabel(pen, name.label + suffix, left, right, top);
}

/** @typedef {{first: number, end: number, times: Map<PieceName, number>}} BlockRun */

/**
 * Says what a run of neighbouring blocks holds, if there is room.
 * @param {CanvasRenderingContext2D} pen @param {PieceRow} row @param {number} top
 * @param {BlockRun} run @param {{from: number, to: number}} range
 */
function labelBlocks(pen, row, top, { first, end, times }, { from, to }) {
  const left = axis.x(Math.max(row.begins[first], from)) + 2;
  const room = axis.x(Math.min(row.ends[end - 1], to)) - left;
  if (room < 90) return;
  const [name, time] = [...times].reduce((best, other) => (other[1] > best[1] ? other : best));
  const words = [`${formatCount(row.counts[end] - row.counts[first])} merged`];
  if (time >= (row.busy[end] - row.busy[first]) / 2) words.push(`, mostly ${name.label}`);
  if (row.hasPassedDetail()) words.push(" · no finer detail in this page");
  while (words.length > 1 && words.join("").length * LETTER_WIDTH > room) words.pop();
  pen.fillStyle = pieceColour(name);
  pen.fillRect(left, top + 2, labelWidth(pen, words.join("")) + 6, PIECE_HEIGHT - 4);
  pen.fillStyle = theme.onFill;
  pen.fillText(words.join(""), left + 3, top + 9);
}

/** Neighbouring blocks that look alike, filled as one. Blocks are lower than spans. */
class BlockBrush {
  /** @param {CanvasRenderingContext2D} pen @param {number} top */
  constructor(pen, top) {
    this.pen = pen;
    this.top = top;
    this.colour = "";
    this.alpha = this.left = this.right = 0;
  }

  /** @param {number} left @param {number} right @param {string} colour @param {number} filled */
  add(left, right, colour, filled) {
    const alpha = filled > 0.6 ? 1 : filled > 0.2 ? 0.8 : 0.6;
    if (colour !== this.colour || alpha !== this.alpha || left > this.right + 0.5) {
      this.flush();
      Object.assign(this, { colour, alpha, left });
    }
    this.right = right;
  }

  flush() {
    const { pen, colour } = this;
    const left = Math.round(this.left);
    if (!colour) return;
    pen.globalAlpha = this.alpha;
    pen.fillStyle = colour;
    pen.fillRect(left, this.top + 2, Math.max(Math.round(this.right) - left, 1), PIECE_HEIGHT - 4);
    pen.globalAlpha = 1;
    this.colour = "";
  }
}

/**
 * @param {CanvasRenderingContext2D} pen @param {PieceRow} row @param {number} top
 * @param {{from: number, to: number}} range
 */
function drawPieces(pen, row, top, range) {
  const cell = mergeCell();
  const brush = new BlockBrush(pen, top);
  /** @type {BlockRun[]} */
  const runs = [];
  const failures = [];
  let i = bisect(row.ends, range.from - cell);
  for (let end; i < row.length && row.begins[i] <= range.to; i = end) {
    end = row.groupEnd(i, cell);
    const [begin, finish] = [row.begins[i], row.ends[end - 1]];
    if (row.errors[end] > row.errors[i]) failures.push([laneX(begin), laneX(finish)]);
    if (end === i + 1 && !row.isBlock(i)) {
      drawSpan(pen, row, i, top);
      continue;
    }
    const name = row.likelyName(i, end);
    const busy = row.busy[end] - row.busy[i];
    brush.add(laneX(begin), laneX(finish), pieceColour(name), busy / (finish - begin));
    let run = runs[runs.length - 1];
    if (!run || begin - row.ends[run.end - 1] > cell / 2)
      runs.push((run = { first: i, end, times: new Map() }));
    run.end = end;
    run.times.set(name, (run.times.get(name) ?? 0) + busy);
  }
  brush.flush();
  for (const run of runs) labelBlocks(pen, row, top, run, range);
  pen.fillStyle = theme.danger;
  for (const [left, right] of failures)
    pen.fillRect(left, top + PIECE_HEIGHT - 3, Math.max(right - left - 1, 3), 3);
}

/** @type {Map<string, CanvasPattern | null>} By colour and density. */
const hatchings = new Map();

/** @param {CanvasRenderingContext2D} pen */
function hatching(pen) {
  const key = `${theme.border} ${devicePixelRatio}`;
  if (!hatchings.has(key)) {
    const size = Math.round(8 * devicePixelRatio);
    const tile = el("canvas", { width: size, height: size });
    const own = /** @type {CanvasRenderingContext2D} */ (tile.getContext("2d"));
    own.fillStyle = theme.border;
    for (let x = 0; x < size; x++) own.fillRect(x, size - 1 - x, 1.5 * devicePixelRatio, 1);
    hatchings.set(key, pen.createPattern(tile, "repeat"));
    hatchings.get(key)?.setTransform(new DOMMatrix().scale(1 / devicePixelRatio));
  }
  return hatchings.get(key) ?? theme.grid;
}

/**
 * Hatches the times that have only totals.
 * @param {CanvasRenderingContext2D} pen @param {TimeRange[]} ranges
 * @param {number} top @param {number} height
 */
function drawTotalsOnly(pen, ranges, top, height) {
  const parts = ranges.filter((range) => range.to_s > axis.from && range.from_s < axis.to)
    .map((range) => [Math.max(laneX(range.from_s), axis.left), laneX(range.to_s)]);
  if (!parts.length) return;
  pen.fillStyle = hatching(pen);
  for (const [left, right] of parts) pen.fillRect(left, top, right - left, height);
  const text = "only totals were kept";
  const [start] = parts.find(([left, right]) => right - left > 140) ?? [];
  if (start == null) return;
  pen.fillStyle = theme.surface;
  pen.fillRect(start + 4, top + 2, labelWidth(pen, text) + 8, PIECE_HEIGHT - 4);
  pen.fillStyle = theme.muted;
  pen.fillText(text, start + 8, top + 9);
}
