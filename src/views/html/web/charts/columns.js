// A series reduced to the columns of pixels that show it, and drawn from those.

/**
 * A point covers from its time to the next one's, or to end_s. A null is a gap.
 * @typedef {{id: string, time_s: number[], min?: (number | null)[], max?: (number | null)[],
 *     last: (number | null)[], end_s: number}} Points
 */

/** The extremes in each column between two times. An empty column has low > high. */
class Columns {
  constructor() {
    this.from = this.to = this.perSecond = this.count = 0;
    this.low = new Float64Array();
    this.high = new Float64Array();
    /** How many columns show extremes of a stretch that is much wider than they are. */
    this.blurred = 0;
  }

  /** @param {number} from @param {number} to @param {number} count */
  clear(from, to, count) {
    if (count !== this.count) [this.low, this.high] = [0, 0].map(() => new Float64Array(count));
    Object.assign(this, { from, to, count, perSecond: count / (to - from), blurred: 0 });
    this.low.fill(Infinity);
    this.high.fill(-Infinity);
  }

  /**
   * @param {Points} points
   * @param {boolean} holds Whether a value lasts until the next point.
   * @param {number} start The columns to fill.
   * @param {number} stop
   */
  add(points, holds, start, stop) {
    const { time_s: times, min = points.last, max = points.last } = points;
    const { from, perSecond, low, high } = this;
    const since = from + start / perSecond;
    const end = bisect(times, stop === this.count ? this.to : from + stop / perSecond);
    for (let i = Math.max(0, bisect(times, since) - 1); i < end; i++) {
      const least = min[i];
      const most = max[i];
      if (least == null || most == null) continue;
      const until = !holds ? times[i] : i + 1 < times.length ? times[i + 1] : points.end_s;
      if (until < since) continue;
      const first = clamp(Math.floor((times[i] - from) * perSecond), start, stop - 1);
      const last = clamp(Math.ceil((until - from) * perSecond) - 1, first, stop - 1);
      if (least < most && last - first > 8) this.blurred += last - first;
      for (let x = first; x <= last; x++) {
        if (least < low[x]) low[x] = least;
        if (most > high[x]) high[x] = most;
      }
    }
  }

  extremes() {
    let least = Infinity, most = -Infinity, peakAt = -1;
    for (let x = 0; x < this.count; x++) {
      if (this.low[x] < least) least = this.low[x];
      if (this.high[x] > most) most = this.high[(peakAt = x)];
    }
    return { least, most, peakAt };
  }

  /**
   * The column with the highest value within reach, so that a spike is easy to point at.
   * @param {number} x @param {number} reach
   */
  highestNear(x, reach) {
    let best = x;
    for (let near = Math.max(0, x - reach); near <= x + reach && near < this.count; near++)
      if (this.high[near] > this.high[best]) best = near;
    return best;
  }
}

/**
 * Fills each column between two heights, with one rectangle for a run of like columns.
 * @param {Raster | CanvasRenderingContext2D} pen
 * @param {Float32Array} tops NaN where there is nothing.
 * @param {Float32Array} bottoms
 */
function fillColumns(pen, tops, bottoms) {
  for (let x = 0, end; x < tops.length; x = end) {
    for (end = x + 1; tops[end] === tops[x] && bottoms[end] === bottoms[x]; ) end++;
    if (bottoms[x] > tops[x]) pen.fillRect(axis.left + x, tops[x], end - x, bottoms[x] - tops[x]);
  }
}

/** Turns values into heights on a canvas. */
class Scale {
  /** @param {number} least @param {number} most @param {number} top @param {number} bottom */
  constructor(least, most, top, bottom) {
    this.most = most;
    this.top = top;
    this.perUnit = (bottom - top) / (most - least);
  }

  /** @param {number} value */
  y(value) {
    return this.top + (this.most - value) * this.perUnit;
  }

  /**
   * On whole pixels of the screen, and NaN for an empty column.
   * @param {Float64Array} values @param {Float32Array} heights To be filled.
   */
  heights(values, heights = new Float32Array(values.length)) {
    const { most, top, perUnit } = this;
    const density = devicePixelRatio;
    for (let x = 0; x < values.length; x++) {
      const y = Math.floor((top + (most - values[x]) * perUnit) * density + 0.5) / density;
      heights[x] = Math.abs(y) < Infinity ? y : NaN;
    }
    return heights;
  }
}

/**
 * A line of steps along the heights, broken at each gap.
 * @param {Raster} pen @param {Float32Array} heights @param {number} thickness
 */
function strokeColumns(pen, heights, thickness) {
  const above = Math.floor(thickness / 2);
  const upright = Math.min(thickness, 1 + Math.floor(devicePixelRatio / 2) / devicePixelRatio);
  for (let x = 0, end; x < heights.length; x = end) {
    const y = heights[x];
    for (end = x + 1; heights[end] === y; ) end++;
    if (Number.isNaN(y)) continue;
    const before = heights[x - 1];
    const alone = Number.isNaN(before) && Number.isNaN(heights[end]);
    const rise = Math.abs(y - before);
    if (rise > 0)
      pen.fillRect(axis.left + x, Math.min(y, before) - above, upright, rise + thickness);
    if (alone && end - x < 3) pen.fillRect(axis.left + x - 1, y - 1, 3, 3);
    else if (end - x > 1 || !(rise > 0)) pen.fillRect(axis.left + x, y - above, end - x, thickness);
  }
}

/** @param {Raster} pen @param {Columns} columns @param {Scale} scale */
function drawDots(pen, columns, scale) {
  const spacing = 4; // closer dots would only cover each other
  for (let x = 0; x < columns.count; x += spacing) {
    let lowest = x;
    for (let near = x; near < x + spacing; near++)
      if (columns.low[near] < columns.low[lowest]) lowest = near;
    const highest = columns.highestNear(Math.min(x + spacing / 2, columns.count - 1), spacing / 2);
    for (const [at, value] of [[lowest, columns.low[lowest]], [highest, columns.high[highest]]]) {
      if (!Number.isFinite(value)) continue;
      const top = Math.round(scale.y(value));
      pen.fillRect(axis.left + at - 2, top - 1, 5, 3);
      pen.fillRect(axis.left + at - 1, top - 2, 3, 5);
    }
  }
}

/** For drawColumns(): new arrays in every frame would make the garbage collector stall some. */
let spareHeights = [new Float32Array()];

/**
 * The line follows each column's highest value, and a lighter envelope reaches down to its lowest.
 * @param {Raster} pen
 * @param {Columns} columns
 * @param {Scale} scale
 * @param {{role: string, colour: string, opacity: number, thickness: number, floor: number}} look
 */
function drawColumns(pen, columns, scale, { role, colour, opacity, thickness, floor }) {
  pen.use(colour, opacity);
  if (role === "dots") return drawDots(pen, columns, scale);
  if (spareHeights[0].length !== columns.count)
    spareHeights = [0, 0, 0].map(() => new Float32Array(columns.count));
  const highs = scale.heights(columns.high, spareHeights[0]);
  const lows = scale.heights(columns.low, spareHeights[1]);
  if (role === "total" || role === "area") {
    pen.use(colour, opacity * 0.12);
    fillColumns(pen, lows, spareHeights[2].fill(floor));
  }
  pen.use(colour, opacity * 0.32);
  fillColumns(pen, highs, lows);
  // A dip of one column would be too faint.
  pen.use(colour, opacity * 0.6);
  for (let x = 0; x < lows.length && role !== "band"; x++) {
    const around = Math.max(lows[x - 1], lows[x + 1]);
    if (lows[x] > around + 12) pen.fillRect(axis.left + x, around, 1, lows[x] - around);
  }
  pen.use(colour, opacity);
  strokeColumns(pen, highs, role === "band" ? 1 : thickness);
}
