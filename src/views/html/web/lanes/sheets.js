// Spans and GPU work as the document `lanes` gives them, and where finer ones come from.

const PIECE_NUMBERS = 7;
const MERGE_PIXELS = 2;
const VOTERS = 8;

/**
 * @typedef {{name: string, label: string, stage: string, file: string, line: number}} PieceName
 * @typedef {{from_s: number, to_s: number}} TimeRange
 * @typedef {{id: string, kind: string, label: string, process: string | null, host: string | null,
 *     rank: number | null, pid: number | null, rows: number, count: number,
 *     totals_only: TimeRange[], pieces: number[][]}} LaneInfo
 * @typedef {{from_s: number, to_s: number, stretch_s: number, grain_ns: number, lanes: LaneInfo[],
 *     names: PieceName[], details: Record<string, any>[], only_in_totals: number,
 *     windows?: TimeRange[]}} LanesAnswer
 */

/** One row of a lane. A piece is a span, or a block of several. */
class PieceRow {
  /** @param {number[]} numbers @param {LanesAnswer} answer */
  constructor(numbers, answer) {
    const length = numbers.length / PIECE_NUMBERS;
    this.numbers = numbers;
    this.answer = answer;
    this.length = length;
    this.begins = new Float64Array(length);
    this.ends = new Float64Array(length);
    /** Sums over the pieces before each. */
    this.counts = new Float64Array(length + 1);
    this.busy = new Float64Array(length + 1);
    this.errors = new Float64Array(length + 1);
    for (let i = 0, at = 0, since = 0; i < length; i++, at += PIECE_NUMBERS) {
      const count = numbers[at];
      const unit = count > 1 ? answer.grain_ns : 1;
      const duration = (numbers[at + 2] * unit) / 1e9;
      this.begins[i] = (since += numbers[at + 1] * unit) / 1e9;
      this.ends[i] = (since += numbers[at + 2] * unit) / 1e9;
      this.counts[i + 1] = this.counts[i] + count;
      this.busy[i + 1] = this.busy[i] + duration * (count > 1 ? numbers[at + 4] / 100 : 1);
      this.errors[i + 1] = this.errors[i] + numbers[at + 6];
    }
  }

  /** @param {number} i */
  name(i) {
    return this.answer.names[this.numbers[i * PIECE_NUMBERS + 3]];
  }

  /** @param {number} i */
  isBlock(i) {
    return this.numbers[i * PIECE_NUMBERS] > 1;
  }

  /** @param {number} i */
  isOpen(i) {
    return this.numbers[i * PIECE_NUMBERS + 4] < 0;
  }

  /** @param {number} i Of a span. */
  selfTime(i) {
    return this.ends[i] - this.begins[i] - this.numbers[i * PIECE_NUMBERS + 4] / 1e9;
  }

  /** @param {number} i Of a span. */
  details(i) {
    return this.answer.details[this.numbers[i * PIECE_NUMBERS + 5]] ?? {};
  }

  /**
   * The place after the last piece that is drawn as one with this: those that end in the same
   * cell, unless it is wide itself.
   * @param {number} i @param {number} cell
   */
  groupEnd(i, cell) {
    if (this.ends[i] - this.begins[i] >= cell) return i + 1;
    const cellEnd = (Math.floor(this.ends[i] / cell) + 1) * cell;
    if (i + 1 === this.length || this.ends[i + 1] > cellEnd) return i + 1;
    const end = bisect(this.ends, cellEnd);
    return Math.max(i + 1, this.isOpen(end - 1) ? end - 1 : end);
  }

  /**
   * The names of some pieces and at least how long each took, the longest first.
   * @param {number} first @param {number} end
   */
  tally(first, end) {
    /** @type {Map<PieceName, number>} */
    const times = new Map();
    for (let i = first; i < end; i++) {
      const share = this.isBlock(i) ? this.numbers[i * PIECE_NUMBERS + 5] / 100 : 1;
      const name = this.name(i);
      times.set(name, (times.get(name) ?? 0) + (this.busy[i + 1] - this.busy[i]) * share);
    }
    return [...times].sort((a, b) => b[1] - a[1]);
  }

  /**
   * The name that took the most time, judged quickly by a few pieces.
   * @param {number} first @param {number} end
   */
  likelyName(first, end) {
    const last = Math.min(end, first + VOTERS);
    let [best, most] = [first, -1];
    for (let i = first; i < last; i++) {
      const name = this.numbers[i * PIECE_NUMBERS + 3];
      let time = 0;
      for (let k = i; k < last; k++)
        if (this.numbers[k * PIECE_NUMBERS + 3] === name) time += this.busy[k + 1] - this.busy[k];
      if (time > most) {
        best = i;
        most = time;
      }
    }
    return this.name(best);
  }

  /** Whether zooming has gone well past what a stored page has. */
  hasPassedDetail() {
    return !source.served && this.answer.stretch_s > 4 * MERGE_PIXELS * axis.perPixel();
  }
}

class Sheet {
  /** @param {LanesAnswer} answer */
  constructor(answer) {
    this.answer = answer;
    this.made = performance.now();
    for (const name of answer.names) name.label = visibleText(name.label);
    this.stored = new Map(answer.lanes.map((lane) => [lane.id, lane.pieces]));
    /** @type {Map<number[], PieceRow>} */
    this.expanded = new Map();
  }

  /** @param {string} lane @param {number} depth */
  row(lane, depth) {
    const numbers = this.stored.get(lane)?.[depth];
    if (numbers && !this.expanded.has(numbers))
      this.expanded.set(numbers, new PieceRow(numbers, this.answer));
    return numbers && this.expanded.get(numbers);
  }

  /** Whether its blocks are too wide for the present zoom. */
  isCoarse() {
    return this.answer.stretch_s > 2 * MERGE_PIXELS * axis.perPixel();
  }
}

/** What is narrower than this is merged. A power of two, so that panning moves no boundary. */
function mergeCell() {
  return 2 ** Math.ceil(Math.log2(MERGE_PIXELS * axis.perPixel()));
}

/** The whole run coarsely, and parts of it finely. */
class Sheets {
  /** @param {LanesAnswer} answer */
  constructor(answer) {
    this.whole = new Sheet(answer);
    /** @type {Sheet[]} */
    this.windows = [];
    /** @type {Map<string, Sheet>} */
    this.served = new Map();
    /** @type {{ids: string[], answered: Promise<void>} | null} */
    this.batch = null;
  }

  /** @param {string} lane */
  async load(lane) {
    if (!this.whole.isCoarse()) return;
    if (source.served) return this.ask(lane);
    for (const [i, window] of (this.whole.answer.windows ?? []).entries())
      if (!this.windows[i] && window.from_s < axis.to && window.to_s > axis.from)
        this.windows[i] = new Sheet(await source.part(`lanes/${i}`));
  }

  /**
   * Lanes that load in the same frame share a request.
   * @param {string} lane
   */
  ask(lane) {
    const known = this.served.get(lane);
    const covers = known && known.answer.from_s <= axis.from && known.answer.to_s >= axis.to;
    if (covers && !known.isCoarse() && known.made > this.whole.made) return undefined;
    this.batch ??= { ids: [], answered: Promise.resolve().then(() => this.send()) };
    this.batch.ids.push(lane);
    return this.batch.answered;
  }

  async send() {
    const ids = this.batch?.ids ?? [];
    this.batch = null;
    const margin = (axis.to - axis.from) / 8;
    const [from, to] = [Math.max(axis.first, axis.from - margin), axis.to + margin];
    const points = clamp(Math.round((to - from) / axis.perPixel() / MERGE_PIXELS / 1.5), 1, 4096);
    const sheet = new Sheet(await source.ask("lanes", { from, to, points, ids: ids.join() }));
    for (const id of ids) this.served.set(id, sheet);
  }

  /**
   * The time in view, divided among the sheets that have it best.
   * @param {string} lane
   */
  segments(lane) {
    const finer = (source.served ? [this.served.get(lane)] : this.windows)
      .flatMap((sheet) => (sheet && this.whole.isCoarse() ? [sheet] : []))
      .filter((sheet) => sheet.answer.stretch_s < this.whole.answer.stretch_s)
      .sort((a, b) => a.answer.from_s - b.answer.from_s);
    const segments = [];
    let from = axis.from;
    for (const sheet of finer) {
      const begin = Math.max(from, sheet.answer.from_s);
      const to = Math.min(axis.to, sheet.answer.to_s);
      if (to <= begin) continue;
      if (begin > from) segments.push({ sheet: this.whole, from, to: begin });
      segments.push({ sheet, from: begin, to });
      from = to;
    }
    if (from < axis.to) segments.push({ sheet: this.whole, from, to: axis.to });
    return segments;
  }
}
