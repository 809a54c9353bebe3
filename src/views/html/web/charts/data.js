// The values behind a chart or a heat map, from stored parts or from the server.

/**
 * The server's answers about the whole run and about the range last asked for. While the detail
 * is on its way, or the server is gone, the whole run's fills in.
 * @template {{from_s: number, to_s: number}} Answer
 */
class TwoLevels {
  constructor() {
    /** @type {Answer | null} */
    this.whole = null;
    /** @type {Answer | null} */
    this.detail = null;
    this.subject = "";
  }

  /**
   * @param {string} name @param {string} ids
   * @param {number} from @param {number} to @param {number} points
   */
  async ask(name, ids, from, to, points) {
    const all = from <= axis.first && to >= axis.last;
    const answer = await source.ask(name, { ids, from, to, points });
    const known = ids === this.subject;
    [this.whole, this.detail] = all ? [answer, null] : [known ? this.whole : null, answer];
    this.subject = ids;
    if (this.whole) return;
    redraw();
    this.whole = await source.ask(name, { ids, from: axis.first, to: axis.last, points });
  }

  /**
   * Calls `draw` with each answer and the columns, of `count` over a range, that it is best for.
   * @param {number} from @param {number} to @param {number} count
   * @param {(answer: Answer, first: number, end: number) => void} draw
   */
  cover(from, to, count, draw) {
    const { whole, detail } = this;
    const column = (/** @type {number} */ time) =>
      clamp(Math.round(((time - from) / (to - from)) * count), 0, count);
    const [first, end] = detail ? [column(detail.from_s), column(detail.to_s)] : [0, 0];
    if (whole && first > 0) draw(whole, 0, first);
    if (detail && end > first) draw(detail, first, end);
    if (whole && end < count) draw(whole, end, count);
  }
}

class SeriesData {
  constructor() {
    /** @type {TwoLevels<{from_s: number, to_s: number, series: Points[]}>} */
    this.levels = new TwoLevels();
    /** @type {Map<string, Columns>} By series, as columns() last gave them. */
    this.reduced = new Map();
  }

  /** @param {SeriesInfo[]} list @param {number} from @param {number} to @param {number} points */
  async load(list, from, to, points) {
    const ids = list.map((series) => series.id).join();
    for (const id of this.reduced.keys())
      if (!list.some((series) => series.id === id)) this.reduced.delete(id);
    if (source.served) return this.levels.ask("series", ids, from, to, points);
    if (this.levels.subject === ids) return;
    const parts = await Promise.all(list.map((series) => source.part(series.part ?? "")));
    const series = [...new Set(parts)].flatMap((part) => part?.series ?? []);
    this.levels.whole = { from_s: axis.first, to_s: axis.last, series };
    this.levels.subject = ids;
  }

  /** @param {SeriesInfo} series @param {number} from @param {number} to @param {number} count */
  columns({ id, role }, from, to, count) {
    const columns = this.reduced.get(id) ?? new Columns();
    this.reduced.set(id, columns);
    columns.clear(from, to, count);
    this.levels.cover(from, to, count, (answer, first, end) => {
      const points = answer.series.find((one) => one.id === id);
      if (points) columns.add(points, role !== "dots", first, end);
    });
    return columns;
  }
}

class HeatData {
  constructor() {
    /** @type {TwoLevels<Heat>} */
    this.levels = new TwoLevels();
  }

  /** @param {string} id @param {number} from @param {number} to @param {number} points */
  async load(id, from, to, points) {
    if (source.served) await this.levels.ask("heat", id, from, to, points);
    else this.levels.whole = await source.part(`heat:${id}`);
  }

  rows() {
    return (this.levels.detail ?? this.levels.whole)?.rows ?? [];
  }

  /** Of the values at hand, which are the previous map's until the next has come. */
  unit() {
    return (this.levels.detail ?? this.levels.whole)?.unit ?? "";
  }

  /**
   * Raises each cell to the highest value that a row has in that cell's share of a range.
   * @param {Float64Array} cells @param {number} index @param {number} from @param {number} to
   * @param {Uint8Array} gaps Gets a 1 for each cell that has a gap in it.
   */
  raise(cells, index, from, to, gaps) {
    this.levels.cover(from, to, cells.length, (heat, first, end) => {
      const row = heat.rows[index];
      if (!row) return;
      const values = (row.values ??= new Float64Array(row.max.map((value) => value ?? NaN)));
      const perSecond = values.length / (heat.to_s - heat.from_s);
      const start = (from - heat.from_s) * perSecond;
      const step = ((to - from) / cells.length) * perSecond;
      raiseCells(cells, gaps, first, end, values, start, step);
    });
  }
}

/**
 * Cell x has the values from `start + x * step` on. NaN is a gap.
 * @param {Float64Array} cells @param {Uint8Array} gaps @param {number} first @param {number} end
 * @param {Float64Array} values @param {number} start @param {number} step
 */
function raiseCells(cells, gaps, first, end, values, start, step) {
  const { length } = values;
  for (let x = first; x < end; x++) {
    const stop = Math.min(Math.ceil(start + (x + 1) * step), length) | 0;
    for (let i = Math.min(Math.max(start + x * step, 0), length) | 0; i < stop; i++) {
      const value = values[i];
      if (value > cells[x]) cells[x] = value;
      else if (value !== value) gaps[x] = 1;
    }
  }
}
