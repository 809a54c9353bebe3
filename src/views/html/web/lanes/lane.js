// One lane: a thread's scopes, a process's overlapping ones, or the work on a GPU's stream.

const LANE_HEADING = 22;
const LANE_MARGIN = 3;
const USUAL_DEPTH = 8;
const GREATEST_DEPTH = 200;

/** @typedef {{row: PieceRow, depth: number, first: number, end: number}} Picked */

class Lane {
  /** @param {LanesPanel} panel @param {LaneInfo} info */
  constructor(panel, info) {
    this.panel = panel;
    this.info = info;
    /** Whether it is its process's first, and bears that one's name. */
    this.leads = false;
    this.label = "";
    this.expanded = false;
    this.row = addRow({
      section: panel.title,
      title: [info.process, info.label].filter(Boolean).join(", "),
      bare: true,
      height: this.height(),
      draw: (pen) => this.draw(pen),
      load: () => panel.sheets.load(info.id),
      hover: (x, y) => this.hover(x, y),
      click: (x, y) => this.click(x, y),
      doubleClick: (x, y) => this.zoom(this.pick(x, this.depthAt(y))),
      key: (event) => this.key(event),
    });
    this.row.element.classList.add("lane");
  }

  /** @param {LaneInfo} info @param {boolean} leads @param {string} label */
  update(info, leads, label) {
    this.info = info;
    this.label = label;
    this.leads = leads;
    this.row.element.classList.toggle("leads", leads);
    this.row.setHeight(this.height());
    this.row.reload();
  }

  depth() {
    return clamp(this.info.rows, 1, this.expanded ? GREATEST_DEPTH : USUAL_DEPTH);
  }

  /** @param {number} depth */
  top(depth) {
    return (this.leads ? LANE_HEADING : 0) + LANE_MARGIN + depth * LANE_ROW;
  }

  height() {
    return this.top(this.depth()) + LANE_MARGIN - 1;
  }

  /** @param {number} y */
  depthAt(y) {
    return Math.floor((y - this.top(0)) / LANE_ROW);
  }

  /** @param {CanvasRenderingContext2D} pen */
  drawLabels(pen) {
    const hidden = this.info.rows - this.depth();
    pen.fillStyle = theme.muted;
    pen.fillText(fitText(pen, this.label, axis.left - 16), 12, this.top(0) + 9);
    if (this.info.rows > USUAL_DEPTH) {
      pen.fillStyle = theme.accent;
      pen.fillText(this.expanded ? "show less" : `${hidden} more levels`, 12, this.top(1) + 9);
    }
    if (!this.leads) return;
    pen.fillStyle = theme.text;
    pen.font = `600 ${theme.font}`;
    pen.fillText(fitText(pen, this.info.process ?? "", axis.width * 0.6), 12, LANE_HEADING / 2 + 2);
    pen.font = theme.font;
  }

  /** @param {CanvasRenderingContext2D} pen */
  draw(pen) {
    this.drawLabels(pen);
    for (const segment of this.panel.sheets.segments(this.info.id)) {
      pen.save();
      pen.beginPath();
      pen.rect(axis.x(segment.from), 0, axis.x(segment.to) - axis.x(segment.from), this.height());
      pen.clip();
      drawTotalsOnly(pen, this.info.totals_only, this.top(0), this.depth() * LANE_ROW - 1);
      for (let depth = 0; depth < this.depth(); depth++) {
        const row = segment.sheet.row(this.info.id, depth);
        if (row) drawPieces(pen, row, this.top(depth), segment);
      }
      this.drawChoice(pen);
      pen.restore();
    }
  }

  /** @param {CanvasRenderingContext2D} pen */
  drawChoice(pen) {
    const { choice } = this.panel;
    if (choice?.lane !== this.info.id) return;
    const left = laneX(choice.begin);
    pen.strokeStyle = theme.text;
    pen.lineWidth = 2;
    const width = Math.max(laneX(choice.end) - left, 2);
    pen.strokeRect(left, this.top(choice.depth), width, PIECE_HEIGHT);
  }

  /** @param {number} time @param {number} depth */
  rowAt(time, depth) {
    const segments = this.panel.sheets.segments(this.info.id);
    const segment = segments.find((one) => time <= one.to) ?? segments[segments.length - 1];
    return depth < this.depth() ? segment?.sheet.row(this.info.id, depth) : undefined;
  }

  /**
   * What is drawn at a point, or within some pixels of it.
   * @param {number} x @param {number} depth @returns {Picked | null}
   */
  pick(x, depth) {
    const time = axis.time(x);
    const row = x >= axis.left && x <= axis.right ? this.rowAt(time, depth) : undefined;
    if (!row) return null;
    const cell = mergeCell();
    let best = null;
    let least = 4 * axis.perPixel();
    let first = bisect(row.ends, (Math.floor((time - least) / cell) - 1) * cell);
    for (let end; first < row.length && row.begins[first] < time + least; first = end) {
      end = row.groupEnd(first, cell);
      const distance = Math.max(row.begins[first] - time, time - row.ends[end - 1], 0);
      if (distance < least) [best, least] = [{ row, depth, first, end }, distance];
    }
    return best;
  }

  /** @param {Picked} picked */
  details({ row, first, end }) {
    const single = end === first + 1 && !row.isBlock(first);
    return single ? spanDetails(this.info, row, first) : blockDetails(this.info, row, first, end);
  }

  /** @param {number} x @param {number} y */
  hover(x, y) {
    const { label, process, count, totals_only: thinned } = this.info;
    if (x < axis.left)
      return pairs([[label, `${formatCount(count)} recorded`], ["Process", process]]);
    const picked = this.pick(x, this.depthAt(y));
    if (picked) return this.details(picked);
    const time = axis.time(x);
    return thinned.some((range) => range.from_s <= time && time <= range.to_s)
      ? el("p", {}, "The recording kept only totals here. It need not have been idle.")
      : null;
  }

  /** @param {boolean} expanded */
  expand(expanded) {
    this.expanded = expanded;
    this.row.setHeight(this.height());
  }

  /** @param {Picked | null} picked */
  select(picked) {
    this.panel.choice = picked && {
      lane: this.info.id,
      depth: picked.depth,
      begin: picked.row.begins[picked.first],
      end: picked.row.ends[picked.end - 1],
    };
    redraw();
  }

  /** @param {number} x @param {number} y */
  click(x, y) {
    if (x < axis.left) this.expand(!this.expanded);
    else this.select(this.pick(x, this.depthAt(y)));
    return x < axis.left;
  }

  /** @param {Picked | null} picked */
  zoom(picked) {
    if (!picked) return false;
    const [begin, end] = [picked.row.begins[picked.first], picked.row.ends[picked.end - 1]];
    const margin = Math.max(end - begin, shortestRange()) / 10;
    zoomTo(begin - margin, end + margin);
    return true;
  }

  /**
   * The group after or before a time.
   * @param {number} time @param {number} depth @param {number} way 1, -1, or 0 for the nearest.
   * @returns {Picked | null}
   */
  step(time, depth, way) {
    const row = this.rowAt(time, depth);
    if (!row?.length) return null;
    const cell = mergeCell();
    let first = clamp(bisect(row.ends, time) - (way < 0 ? 1 : 0), 0, row.length - 1);
    if (way < 0 && row.ends[first] - row.begins[first] < cell) {
      const cellStart = Math.floor(row.ends[first] / cell) * cell;
      first = Math.min(first, bisect(row.ends, cellStart));
      if (row.ends[first] - row.begins[first] >= cell) first++;
    }
    return { row, depth, first, end: row.groupEnd(first, cell) };
  }

  /** @param {Picked} picked */
  read(picked) {
    this.select(picked);
    const middle = (picked.row.begins[picked.first] + picked.row.ends[picked.end - 1]) / 2;
    choose(middle);
    const { left, top } = this.row.canvas.getBoundingClientRect();
    showTooltip(this.details(picked), left + axis.x(middle), top + this.top(picked.depth) + 6);
    announce(byId("tooltip").innerText);
  }

  /**
   * Arrows go from span to span, and Enter zooms to one.
   * @param {KeyboardEvent} event
   */
  key({ key, shiftKey }) {
    const choice = this.panel.choice?.lane === this.info.id ? this.panel.choice : null;
    const time = axis.chosen ?? (axis.from + axis.to) / 2;
    const way = { ArrowLeft: -1, ArrowRight: 1 }[key];
    const down = { ArrowUp: -1, ArrowDown: 1 }[key];
    let picked = null;
    if (key === "Escape") this.select(null);
    if (key === "Enter") return this.zoom(this.step(time, choice?.depth ?? 0, 0));
    if (way && !shiftKey && choice) {
      const edge = way > 0 ? choice.end : Math.min(choice.begin, choice.end - 1e-9);
      picked = this.step(edge + 1e-10, choice.depth, way);
    } else if (way && !shiftKey) {
      picked = this.step(time, 0, 0);
    } else if (down && choice) {
      if (choice.depth + down === USUAL_DEPTH) this.expand(true);
      picked = this.step(time, choice.depth + down, 0);
    }
    if (picked) this.read(picked);
    return Boolean(picked);
  }
}
