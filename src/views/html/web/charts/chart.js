// A chart on the time axis: up to two scales, limits, a legend, and readings under the pointer.

const CHART_TOP = 16;
const CHART_BOTTOM = 9;
const MOST_READINGS = 14;

/**
 * A scale with round ticks that holds the values.
 * @param {string} unit @param {number} least @param {number} most @param {number} height
 */
function valueScale(unit, least, most, height) {
  const binary = unit.startsWith("bytes");
  if (least > most) least = most = 0;
  if (!axis.fitted || least === most) [least, most] = [Math.min(least, 0), Math.max(most, 0)];
  if ((unit === "percent" || unit === "celsius") && !axis.fitted) most = Math.max(most, 100);
  if (least === most) most = least + 1;
  const rough = Math.max((most - least) / Math.max(2, Math.floor(height / 28)), binary ? 1 : 0);
  const power = binary ? clamp(Math.floor(Math.log2(Math.max(most, -least, 1)) / 10), 0, 6) : 0;
  const step = roundStep(rough / 1024 ** power) * 1024 ** power;
  const first = Math.ceil(least / step);
  if (most < (first + 2) * step && !axis.fitted) most = (first + 2) * step;
  const count = clamp(Math.floor(most / step + 1e-9) - first + 1, 0, 20);
  const ticks = Array.from({ length: count }, (_, i) => (first + i) * step);
  return { scale: new Scale(least, most, CHART_TOP, height - CHART_BOTTOM), ticks, power };
}

class Chart {
  /** @param {ChartInfo} info @param {number} order @param {number} height */
  constructor(info, order, height) {
    this.info = info;
    /** @type {Set<string>} */
    this.hidden = new Set();
    /** @type {string[]} The series that stand out. */
    this.stressed = [];
    /** @type {string | null} The series whose legend is pointed at. */
    this.pointed = null;
    /** @type {Map<string, Columns>} */
    this.columns = new Map();
    /** @type {Map<string, Scale>} */
    this.scales = new Map();
    /** Pixels that stay free above the highest value, for labels in place of its own. */
    this.headroom = 0;
    this.slots = colourSlots(info.series);
    this.data = new SeriesData();
    this.row = addRow({
      section: info.section,
      order,
      title: info.title,
      height,
      draw: (pen) => this.draw(pen),
      load: (from, to, points) => this.data.load(this.info.series, from, to, points),
      hover: (x, y) => this.readings(x, y),
    });
    this.row.element.dataset.chart = info.id;
    this.legend = el("span", { class: "entries" });
    this.row.tools.append(this.legend);
    this.update(info);
  }

  ids() {
    return this.info.series.map((series) => series.id);
  }

  shown() {
    return this.info.series.filter((series) => !this.hidden.has(series.id));
  }

  /** The first series' unit has the left scale. */
  units() {
    return [...new Set(this.info.series.map((series) => series.unit))];
  }

  /** @param {SeriesInfo} series */
  colour(series) {
    return series.role === "band" ? theme.muted : seriesColour(this.slots.get(series.id) ?? 0);
  }

  /**
   * With two scales, a limit has its series' colour, to show which scale it is on.
   * @param {string} unit
   */
  limitColour(unit) {
    const series = this.info.series.find((one) => one.unit === unit);
    return series && this.units().length > 1 ? this.colour(series) : theme.danger;
  }

  /**
   * A limit far above would flatten the lines, so only the legend names it.
   * @param {{value: number, unit: string}} limit
   */
  isNear({ value, unit }) {
    return this.info.series.some((one) => one.unit === unit && value <= 4 * (one.peak ?? value));
  }

  /** @param {ChartInfo} info */
  update(info) {
    this.info = info;
    this.slots = colourSlots(info.series);
    const peaks = info.series.filter((series) => series.peak != null).slice(0, MOST_READINGS)
      .map((series) => `${series.label} up to ${formatValue(series.peak, series.unit)}`);
    this.row.canvas.setAttribute("aria-label", `${info.title}: ${peaks.join(", ")}`);
    const names = info.series.map(({ id, label }) => [id, label, this.slots.get(id)]);
    const place = (/** @type {SeriesInfo} */ { role, rank }) =>
      (role === "band" ? 1e9 : rank ?? -1);
    const near = info.limits.map((limit) => this.isNear(limit));
    refill(this.legend, [names, info.limits, near, theme.dark], () => [
      ...[...info.series].sort((a, b) => place(a) - place(b)).map((one) => this.legendEntry(one)),
      ...info.limits.map(({ label, value, unit }, i) => el("span", { class: "entry" },
        near[i] && swatch(this.limitColour(unit), "dashed"), `${label} ${formatValue(value, unit)}`,
        !near[i] && el("small", {}, "far above"))),
    ]);
    this.markLegend();
  }

  /** @param {SeriesInfo} series */
  legendEntry(series) {
    const shape = { dots: "dots", total: "box", area: "box", band: "box" }[series.role] ?? "line";
    const side = series.unit !== this.units()[0] && el("small", {}, "right");
    const entry = el("button", {
      type: "button",
      class: "entry plain",
      "data-series": series.id,
      title: `${series.label}\nClick to hide it; with Shift, to see it alone`,
    }, swatch(this.colour(series), shape), el("span", {}, series.label), side);
    entry.addEventListener("click", (event) => this.toggle(series.id, event.shiftKey));
    for (const type of ["pointerenter", "pointerleave"])
      entry.addEventListener(type, () => {
        this.pointed = type === "pointerenter" ? series.id : null;
        this.row.redraw();
      });
    return entry;
  }

  markLegend() {
    for (const entry of this.legend.querySelectorAll("button")) {
      const id = entry.dataset.series ?? "";
      entry.setAttribute("aria-pressed", String(!this.hidden.has(id)));
      entry.classList.toggle("stressed", this.stressed.includes(id));
    }
    this.row.redraw();
  }

  /** @param {string} id @param {boolean} alone */
  toggle(id, alone) {
    const others = this.ids().filter((other) => other !== id);
    const wasAlone = !this.hidden.has(id) && others.every((other) => this.hidden.has(other));
    if (alone) this.hidden = new Set(wasAlone ? [] : others);
    else if (!this.hidden.delete(id)) this.hidden.add(id);
    this.markLegend();
  }

  /** @param {string[]} ids */
  stress(ids) {
    this.stressed = ids.filter((id) => this.ids().includes(id));
    for (const id of this.stressed) this.hidden.delete(id);
    this.markLegend();
  }

  /** @param {string} unit */
  scaleOf(unit) {
    const own = this.shown().filter((series) => series.unit === unit);
    let least = Infinity, most = -Infinity;
    for (const series of own) {
      const found = this.columns.get(series.id)?.extremes();
      least = Math.min(least, found?.least ?? least);
      most = Math.max(most, found?.most ?? most);
    }
    for (const limit of this.info.limits)
      if (limit.unit === unit && this.isNear(limit) && !axis.fitted)
        most = Math.max(most, limit.value);
    if (this.headroom && most > 0)
      most += (most - (axis.fitted ? least : 0)) * this.headroom / this.row.height;
    return valueScale(unit, least, most, this.row.height);
  }

  /** @param {CanvasRenderingContext2D} pen @param {Raster} raster */
  drawScales(pen, raster) {
    this.scales.clear();
    pen.fillStyle = theme.muted;
    this.units().forEach((unit, right) => {
      if (!this.shown().some((series) => series.unit === unit)) return;
      const { scale, ticks, power } = this.scaleOf(unit);
      this.scales.set(unit, scale);
      pen.textAlign = right ? "left" : "right";
      for (const tick of ticks) {
        const y = Math.round(scale.y(tick));
        raster.use(tick ? theme.grid : theme.border);
        if (this.scales.size === 1) raster.fillRect(axis.left, y, axis.right - axis.left, 1);
        const x = right ? axis.right + 6 : axis.left - 8;
        const room = right ? axis.width - x : x;
        pen.fillText(formatTick(tick, unit, power), x, y, room - 2);
      }
    });
  }

  /** @param {Raster} raster */
  drawLimits(raster) {
    for (const { value, unit } of this.info.limits) {
      raster.use(this.limitColour(unit));
      const y = Math.round(this.scales.get(unit)?.y(value) ?? -1);
      for (let x = axis.left; y >= 1 && x < axis.right; x += 10)
        raster.fillRect(x, y - 1, Math.min(6, axis.right - x), 1.5);
    }
  }

  /**
   * Rings and names the highest value in view, which may be a single sample.
   * @param {CanvasRenderingContext2D} pen @param {SeriesInfo[]} candidates
   */
  drawPeak(pen, candidates) {
    const unit = candidates[0]?.unit;
    const [peak] = candidates.filter((series) => series.unit === unit && series.role !== "dots")
      .flatMap((series) => {
        const columns = this.columns.get(series.id);
        return columns ? { series, ...columns.extremes() } : [];
      })
      .sort((a, b) => b.most - a.most);
    const scale = this.scales.get(unit);
    if (!peak || !scale || !(peak.most > peak.least) || UNIT_SIGNS.has(unit)) return;
    const x = axis.left + peak.peakAt + 0.5;
    const y = scale.y(peak.most);
    const label = formatValue(peak.most, unit);
    const half = pen.measureText(label).width / 2;
    pen.fillStyle = this.colour(peak.series);
    pen.beginPath();
    pen.arc(x, y, 3, 0, 2 * Math.PI);
    pen.fill();
    const middle = clamp(x, axis.left + half, axis.right - half);
    pen.clearRect(middle - half - 3, y - 16, 2 * half + 6, 12);
    pen.fillStyle = theme.text;
    pen.textAlign = "center";
    pen.fillText(label, middle, y - 9);
  }

  /** @param {CanvasRenderingContext2D} pen */
  draw(pen) {
    const shown = this.shown();
    this.columns = new Map(shown.map((series) =>
      [series.id, this.data.columns(series, axis.from, axis.to, axis.right - axis.left)]));
    const raster = new Raster(this.row.height);
    this.drawScales(pen, raster);
    this.drawLimits(raster);
    const stressed = shown.filter(({ id }) =>
      (this.pointed ? id === this.pointed : this.stressed.includes(id)));
    const layer = (/** @type {SeriesInfo} */ series) => (stressed.includes(series) ? 3
      : ["total", "area", "band"].includes(series.role) ? 0 : series.suspect ? 2 : 1);
    for (const series of [...shown].reverse().sort((a, b) => layer(a) - layer(b))) {
      const [columns, scale] = [this.columns.get(series.id), this.scales.get(series.unit)];
      if (!columns || !scale) continue;
      drawColumns(raster, columns, scale, {
        role: series.role,
        colour: this.colour(series),
        opacity: stressed.length && !stressed.includes(series) ? 0.35 : 1,
        thickness: stressed.includes(series) ? 3 : 2,
        floor: Math.min(Math.round(scale.y(0)), this.row.height - CHART_BOTTOM),
      });
    }
    raster.put(pen);
    if (!this.headroom) this.drawPeak(pen, stressed.length ? stressed : shown);
    const blurred = shown.some(({ id, role }) => role !== "band" &&
      (this.columns.get(id)?.blurred ?? 0) > (axis.right - axis.left) * 0.9);
    if (!blurred || source.served) return;
    pen.fillStyle = theme.muted;
    pen.textAlign = "right";
    pen.fillText("only extremes at this zoom", axis.right - 4, this.row.height - CHART_BOTTOM - 8);
  }

  /** @param {number} x @param {number} y */
  readings(x, y) {
    if (x < axis.left || x > axis.right) return null;
    const column = clamp(Math.floor(x - axis.left), 0, axis.right - axis.left - 1);
    const found = this.shown().flatMap((series) => {
      const [columns, scale] = [this.columns.get(series.id), this.scales.get(series.unit)];
      if (!columns || !scale) return [];
      const nearby = columns.highestNear(column, series.role === "dots" ? 4 : 2);
      const stands = scale.y(columns.high[column]) - scale.y(columns.high[nearby]) > 8;
      const at = stands ? nearby : column;
      const [low, high] = [columns.low[at], columns.high[at]];
      return low <= high ? [{ series, low, high, distance: Math.abs(scale.y(high) - y) }] : [];
    });
    const nearest = [...found].sort((a, b) => a.distance - b.distance).slice(0, MOST_READINGS);
    const lines = found.filter((one) => nearest.includes(one)).map((one) => {
      const [low, high] = [one.low, one.high].map((value) => formatValue(value, one.series.unit));
      return el("div", { class: one === nearest[0] ? "reading nearest" : "reading" },
        swatch(this.colour(one.series)), el("span", {}, one.series.label),
        el("span", { class: "number" }, low === high ? high : `${low} to ${high}`));
    });
    return el("div", {}, timeHeading(axis.time(x)), ...lines,
      !lines.length && el("div", { class: "muted" }, "No data here"));
  }
}

/**
 * The first line of a tooltip.
 * @param {number} time
 */
function timeHeading(time) {
  return el("div", { class: "reading when" }, el("span", {}, formatElapsed(time)),
    el("span", {}, formatWall(time)));
}
