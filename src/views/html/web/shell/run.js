// The run itself: fetching it, following it while it grows, and keeping the view in the address.

const POLL_MS = 1000;
const IDLE_POLL_MS = 5000;

/** @param {Run} run */
function adoptRun(run) {
  source.live = source.served && run.live;
  axis.first = run.from_s;
  axis.last = Math.max(run.to_s, run.from_s + 1e-6);
  axis.wallOrigin = run.wall_origin_s;
  byId("clock").hidden = run.wall_origin_s == null;
}

/** @param {number} milliseconds */
function pause(milliseconds) {
  return new Promise((resolve) => setTimeout(resolve, milliseconds));
}

/**
 * Waits for a server that is gone.
 * @returns {Promise<Run>}
 */
async function fetchRun() {
  if (!source.served) return source.part("run");
  for (;;) {
    try {
      return await source.ask("run");
    } catch (error) {
      if (!(error instanceof ServerGone)) serverGone("The server cannot read the run.");
      await pause(IDLE_POLL_MS / 2);
    }
  }
}

/**
 * Keeps `run` up to date in place. A view of the whole run grows with it, a view of its end moves
 * with it, and any other stays put.
 * @param {Run} run
 */
async function followRun(run) {
  for (let took = 0; ; ) {
    await pause(Math.max(run.live ? POLL_MS : IDLE_POLL_MS, took * 3));
    if (document.hidden) continue;
    const began = performance.now();
    const next = await fetchRun();
    took = Math.min(performance.now() - began, IDLE_POLL_MS);
    const wasGone = !byId("gone").hidden;
    byId("gone").hidden = true;
    if (!wasGone && JSON.stringify(next) === JSON.stringify(run)) continue;
    const { from, to, last } = axis;
    const whole = !axis.zoomed();
    adoptRun(Object.assign(run, next));
    const shift = to >= last ? axis.last - last : 0;
    if (whole) zoomTo(axis.first, axis.last);
    else zoomTo(from + shift, to + shift);
    emit("run");
  }
}

function readAddress() {
  const params = new URLSearchParams(location.hash.slice(1));
  const [from, to, at] = ["from", "to", "at"].map((key) => parseFloat(params.get(key) ?? ""));
  if (Number.isFinite(to - from) && from < to) zoomTo(from, to);
  else zoomTo(axis.first, axis.last);
  axis.chosen = Number.isFinite(at) ? clamp(at, axis.first, axis.last) : null;
  emit("chosen");
}

function writeAddress() {
  const fields = [];
  if (axis.zoomed()) fields.push(`from=${plainNumber(axis.from)}`, `to=${plainNumber(axis.to)}`);
  if (axis.chosen != null) fields.push(`at=${plainNumber(axis.chosen)}`);
  const hash = fields.length ? `#${fields.join("&")}` : "";
  if (hash !== location.hash) history.replaceState(null, "", location.href.split("#")[0] + hash);
}

/**
 * @param {((run: Run) => unknown)[]} panels
 * @param {((run: Run) => unknown)[]} later Those far down or slow to expand, which must not delay
 *     the verdict and the charts.
 */
async function startPage(panels, later) {
  countWork(1);
  source.open();
  startTheme();
  startRuler();
  startPointer();
  startKeys();
  const run = await fetchRun();
  byId("gone").hidden = true;
  if (!run) return countWork(-1);
  adoptRun(run);
  readAddress();
  addEventListener("hashchange", readAddress);
  listen("range", writeAddress);
  listen("chosen", writeAddress);
  const start = (/** @type {typeof panels} */ list) =>
    Promise.all(list.map((panel) => guarded(() => panel(run))));
  await start(panels);
  while (workUnderWay > 1) await new Promise(requestAnimationFrame);
  performance.mark("first screen");
  await start(later);
  countWork(-1);
  if (source.served) await followRun(run);
}
