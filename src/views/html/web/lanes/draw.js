// Draws one row of pieces, in time that depends on the pixels and not on the pieces.

const LANE_ROW = 18;
const PIECE_HEIGHT = LANE_ROW - 1;
const VOTERS = 8;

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
  // Measuring text is what a frame can least afford.
  const letters = Math.floor(room / 6.4);
  pen.fillStyle = theme.onFill;
  pen.fillText(text.length > letters ? `${text.slice(0, letters - 1)}…` : text, start, top + 9);
}

/**
 * @param {CanvasRenderingContext2D} pen @param {number} left @param {number} right
 * @param {number} top @param {number} height
 */
function hatch(pen, left, right, top, height) {
  pen.save();
  pen.beginPath();
  pen.rect(left, top, right - left, height);
  pen.clip();
  pen.beginPath();
  for (let x = Math.floor((left - height) / 8) * 8; x < right; x += 8) {
    pen.moveTo(x, top + height);
    pen.lineTo(x + height, top);
  }
  pen.stroke();
  pen.restore();
}

/** @param {CanvasRenderingContext2D} pen @param {PieceRow} row @param {number} i @param {number} top */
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

/**
 * Says what a run of neighbouring blocks holds, if there is room.
 * @param {CanvasRenderingContext2D} pen @param {PieceRow} row @param {number} top
 * @param {{first: number, end: number, widths: Map<PieceName, number>}} run
 */
function labelBlocks(pen, row, top, { first, end, widths }) {
  const [left, right] = [laneX(row.begins[first]), laneX(row.ends[end - 1])];
  if (right - left < 90) return;
  const [name] = [...widths].reduce((best, other) => (other[1] > best[1] ? other : best));
  const count = formatCount(row.counts[end] - row.counts[first]);
  drawPieceLabel(pen, `${count} merged, mostly ${name.label}`, left, right, top);
}

/**
 * Returns whether it drew a block that came as one, which more zoom will not open.
 * @param {CanvasRenderingContext2D} pen @param {PieceRow} row @param {number} top
 * @param {{from: number, to: number}} range
 */
function drawPieces(pen, row, top, { from, to }) {
  const cell = mergeCell();
  /** @type {{first: number, end: number, widths: Map<PieceName, number>}[]} */
  const runs = [];
  const failures = [];
  let coarse = false;
  for (let i = bisect(row.ends, from - cell), end; i < row.length && row.begins[i] <= to; i = end) {
    end = row.groupEnd(i, cell);
    if (row.errors[end] > row.errors[i]) failures.push([row.begins[i], row.ends[end - 1]]);
    if (end === i + 1 && !row.isBlock(i)) {
      drawSpan(pen, row, i, top);
      continue;
    }
    const name = end === i + 1 ? row.name(i) : row.tally(i, end, VOTERS)[0][0];
    const left = Math.round(laneX(row.begins[i]));
    const width = Math.max(Math.round(laneX(row.ends[end - 1])) - left, 1);
    const filled = (row.busy[end] - row.busy[i]) / (row.ends[end - 1] - row.begins[i]);
    pen.globalAlpha = 0.5 + 0.5 * clamp(filled || 0, 0, 1);
    pen.fillStyle = pieceColour(name);
    pen.fillRect(left, top + 2, width, PIECE_HEIGHT - 4);
    pen.globalAlpha = 1;
    coarse ||= row.isBlock(i);
    let run = runs[runs.length - 1];
    const gap = run ? row.begins[i] - row.ends[run.end - 1] : Infinity;
    if (!run || gap > cell || (run.end < i && gap > cell / 2))
      runs.push((run = { first: i, end, widths: new Map() }));
    run.end = end;
    run.widths.set(name, (run.widths.get(name) ?? 0) + width);
  }
  for (const run of runs) labelBlocks(pen, row, top, run);
  pen.fillStyle = theme.danger;
  for (const [begin, end] of failures)
    pen.fillRect(laneX(begin), top + PIECE_HEIGHT - 3, Math.max(laneX(end) - laneX(begin), 3), 3);
  return coarse;
}

/**
 * @param {CanvasRenderingContext2D} pen @param {TimeRange} range
 * @param {number} top @param {number} height
 */
function drawTotalsOnly(pen, range, top, height) {
  const [left, right] = [laneX(range.from_s), laneX(range.to_s)];
  if (range.to_s < axis.from || range.from_s > axis.to) return;
  pen.strokeStyle = theme.border;
  hatch(pen, left, right, top, height);
  const text = "only totals were kept";
  const start = Math.max(left, axis.left) + 4;
  if (right - start < 130) return;
  pen.fillStyle = theme.surface;
  pen.fillRect(start, top + 2, pen.measureText(text).width + 8, PIECE_HEIGHT - 4);
  pen.fillStyle = theme.muted;
  pen.fillText(text, start + 4, top + 9);
}
