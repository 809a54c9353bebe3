// Which of the run's charts are open, and the outline of the first one on the overview.

/** Between the first section and the second come the heat map and the ranks opened from it. */
const OPENED_ORDER = 6;
const MOST_CHIPS = 6;

/** @type {Map<string, Chart>} */
const chartOfId = new Map();

/** @param {Run} run @param {ChartInfo} info */
function openChart(run, info) {
  const known = chartOfId.get(info.id);
  if (known) return known;
  const first = run.charts.findIndex((other) => other.section === info.section);
  const order = first && 10 + (first / run.charts.length) * 89;
  const leads = info.kind.endsWith("memory") && info.series.length + info.limits.length > 1;
  const tall = leads || run.charts.length === 1 || info.kind === "comparison";
  const chart = new Chart(info, order, tall ? (run.charts.length < 3 ? 260 : 160) : 104);
  chartOfId.set(info.id, chart);
  if (info.folded)
    chart.row.tools.append(closeButton(info.title, [chart], () => offerCharts(run)));
  return chart;
}

/** @param {Chart} chart */
function closeChart(chart) {
  chartOfId.delete(chart.info.id);
  chart.row.remove();
}

/** @param {string} what @param {Chart[]} charts @param {() => void} after */
function closeButton(what, charts, after) {
  return button("✕", () => {
    charts.forEach(closeChart);
    after();
  }, { class: "plain close", "aria-label": `Close ${what}`, title: "Close" });
}

/** @param {Run} run @param {ChartInfo[]} list */
function showCharts(run, list) {
  const newest = list.map((info) => run.charts.find(({ id }) => id === info.id) ?? info);
  const [first] = newest.map((info) => openChart(run, info));
  offerCharts(run);
  first.row.reveal();
  first.row.canvas.focus({ preventScroll: true });
}

/**
 * Offers each closed chart in the heading of its section, or else in the list above the axis.
 * @param {Run} run
 */
function offerCharts(run) {
  /** @type {Map<string, ChartInfo[]>} */
  const closed = new Map(run.charts.map((info) => [info.section, []]));
  for (const info of run.charts) if (!chartOfId.has(info.id)) closed.get(info.section)?.push(info);
  /** @type {[string, ChartInfo[]][]} */
  const listed = [];
  for (const [title, list] of closed) {
    const section = [...chartOfId.values()].find(({ info }) => info.section === title)?.row.section;
    const chips = section && list.length <= MOST_CHIPS ? list : [];
    if (section) refill(section.tools, chips.map((info) => info.id), () => chips.map((info) =>
      button(`+ ${info.title}`, () => showCharts(run, [info]), { class: "plain chip" })));
    if (chips === list || !list.length) continue;
    if (new Set(list.map((info) => info.kind)).size > 1) listed.push([title, list]);
    else for (const info of list) listed.push([`${title}: ${info.title}`, [info]]);
  }
  const picker = /** @type {HTMLSelectElement} */ (byId("more"));
  const labels = ["More charts…", ...listed.map(([label]) => label)];
  refill(picker, labels, () => labels.map((label) => el("option", {}, label)));
  picker.hidden = !listed.length;
  picker.onchange = () => {
    if (picker.selectedIndex) showCharts(run, listed[picker.selectedIndex - 1][1]);
  };
}

/**
 * Opens a section with what all charts have about a row of the heat map.
 * @param {Run} run @param {HeatRow} row @param {{title: string, unit: string}} map
 */
function openRank(run, row, map) {
  const about = (/** @type {SeriesInfo} */ series) => series.role !== "band" && (row.rank != null
    ? series.rank === row.rank : series.host === row.host && series.gpu === row.gpu);
  const seen = new Set();
  const list = run.charts.flatMap((info) => {
    const series = info.series.filter((one) => about(one) && !seen.has(one.id) && seen.add(one.id));
    return series.length ? { ...info, series } : [];
  });
  list.sort((a, b) => Number(b.kind === "memory") - Number(a.kind === "memory"));
  if (!seen.has(row.series)) {
    if (!source.served) return showPopup(row.label, "This page has no room for a chart of every " +
      `rank. Make one with --rank ${row.rank}, or use floodline serve.`);
    const series = [{ id: row.series, label: row.label, unit: map.unit, role: "area" }];
    const blank = { section: "", kind: "", folded: true, limits: [] };
    list.unshift({ ...blank, id: row.series, title: map.title, series });
  }
  const name = row.rank == null ? row.label : `Rank ${row.rank}`;
  const section = row.host && row.rank != null ? `${name} on ${row.host}` : `${name}, opened`;
  const charts = list.map((info) => {
    const id = `${section}:${info.id}`;
    const title = info.title.replace(/ of ranks .*| by rank$/, "");
    const chart = chartOfId.get(id) ?? new Chart({ ...info, id, title, section }, OPENED_ORDER, 96);
    chartOfId.set(id, chart);
    return chart;
  });
  charts[0].row.section.tools.replaceChildren(closeButton(section, charts, () => {}));
  charts[0].row.reveal();
}

/** @param {Run} run */
function addCharts(run) {
  const update = () => {
    const ids = new Set(run.charts.map(({ id }) => id));
    const newest = new Map(run.charts.flatMap(({ series }) => series.map((one) => [one.id, one])));
    for (const [id, chart] of chartOfId) {
      const series = chart.info.series.map((one) => newest.get(one.id) ?? one);
      if (chart.row.section.order === OPENED_ORDER) chart.update({ ...chart.info, series });
      else if (!ids.has(id)) closeChart(chart);
    }
    for (const info of run.charts)
      if (!info.folded || chartOfId.has(info.id)) openChart(run, info).update(info);
    offerCharts(run);
    byId("fit").hidden = !run.charts.length;
    if (run.charts.length) byId("timeline").hidden = false;
  };
  update();
  listen("run", update);
  listen("theme", () => chartOfId.forEach((chart) => chart.update(chart.info)));
  byId("fit").addEventListener("click", () => {
    axis.fitted = !axis.fitted;
    byId("fit").setAttribute("aria-pressed", String(axis.fitted));
    redraw();
  });
  pageKeys.set("f", () => byId("fit").click());
  return addOutline(run);
}

/** @param {Run} run */
async function addOutline(run) {
  const data = new SeriesData();
  /** @type {Float32Array} */
  let tops = new Float32Array();
  const load = latest(async () => {
    const series = run.charts[0]?.series[0];
    const count = axis.right - axis.left;
    if (!series) return;
    await data.load([series], axis.first, axis.last, count);
    const columns = data.columns(series, axis.first, axis.last, count);
    const most = columns.extremes().most || 1;
    tops = new Scale(0, most, 4, OVERVIEW_HEIGHT - 1).heights(columns.high);
    redraw();
  });
  ruler.outline = (pen) => {
    pen.fillStyle = theme.muted;
    pen.globalAlpha = 0.45;
    fillColumns(pen, tops, new Float32Array(tops.length).fill(OVERVIEW_HEIGHT));
    pen.globalAlpha = 1;
  };
  listen("run", load);
  listen("resize", load);
  await load();
}
