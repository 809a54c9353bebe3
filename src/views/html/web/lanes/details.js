// What the tooltip says of a span, a kernel or a block.

const LONGEST_DETAIL = 400;

/** @param {string} text */
function shortDetail(text) {
  return text.length > LONGEST_DETAIL ? `${text.slice(0, LONGEST_DETAIL)}…` : text;
}

/** @param {number} bytes */
function formatGain(bytes) {
  return `${bytes > 0 ? "+" : ""}${formatBytes(bytes)}`;
}

/**
 * Attributes in the order shown. Others come after them, under their own names.
 */
function detailForms() {
  const limitedBy = (/** @type {string | undefined} */ limiter) =>
    limiter ? `, limited by ${limiter.replace("_", " ")}` : "";
  /** @type {[string, [string, (value: any, all: Record<string, any>) => string]][]} */
  const forms = [
    ["error", ["Error", shortDetail]],
    ["retained", ["Memory retained", formatGain]],
    ["peak", ["Memory peak", formatBytes]],
    ["gpu_retained", ["GPU memory retained", formatGain]],
    ["gpu_peak", ["GPU memory peak", formatBytes]],
    ["grid", ["Grid", String]],
    ["block", ["Block", String]],
    ["registers", ["Registers per thread", String]],
    ["static_shared_bytes", ["Shared memory, static", formatBytes]],
    ["dynamic_shared_bytes", ["Shared memory, dynamic", formatBytes]],
    ["occupancy", ["Occupancy", (value, all) =>
      formatValue(100 * value, "percent") + limitedBy(all.limiter)]],
    ["limiter", ["Limited by", (value, all) => (all.occupancy == null ? value : "")]],
    ["active_blocks", ["Blocks per SM", String]],
    ["bytes", ["Size", formatBytes]],
    ["address", ["Address", (value) => `0x${value.toString(16)}`]],
    ["pageable", ["Host memory", () => "pageable"]],
    ["in_graph", ["Launched by", () => "a CUDA graph"]],
    ["scope", ["Launched in", shortDetail]],
  ];
  return new Map(forms);
}

/** @param {Record<string, any>} details @returns {[string, string][]} */
function detailPairs(details) {
  const forms = detailForms();
  /** @type {[string, string][]} */
  const list = [];
  for (const [key, [label, form]] of forms)
    if (details[key] != null) list.push([label, form(details[key], details)]);
  for (const [key, value] of Object.entries(details))
    if (!forms.has(key))
      list.push([shortDetail(key.replace(/^meta\./, "")), shortDetail(`${value}`)]);
  return list;
}

/** @param {LaneInfo} lane @param {PieceRow} row @param {number} i */
function spanDetails(lane, row, i) {
  const name = row.name(i);
  const details = row.details(i);
  const duration = row.ends[i] - row.begins[i];
  const onGpu = lane.kind === "gpu";
  const open = row.isOpen(i);
  const nests = !open && duration - row.selfTime(i) > 1e-9;
  const title = onGpu && name.stage === "copy" ? `copy ${name.label}` : name.label;
  const rate = details.bytes && duration && formatValue(details.bytes / duration, "bytes_per_s");
  return el("div", {},
    el("h3", {}, swatch(pieceColour(name)), title),
    !name.label.startsWith(name.name) && el("p", { class: "muted mono" }, shortDetail(name.name)),
    pairs([
      [open ? "Open for" : "Duration", formatDuration(duration)],
      ["State", open ? "it had not ended when last seen" : null],
      ["Self time", nests ? formatDuration(row.selfTime(i)) : null],
      ["Began", formatElapsed(row.begins[i], clamp(duration / 100, 1e-9, axis.perPixel()))],
      ["Stage", onGpu ? null : name.stage],
      ["Where", name.file && shortDetail(name.line ? `${name.file}:${name.line}` : name.file)],
      ...detailPairs(details),
      ["Rate", rate],
    ]));
}

/** @param {LaneInfo} lane @param {PieceRow} row @param {number} first @param {number} end */
function blockDetails(lane, row, first, end) {
  const count = formatCount(row.counts[end] - row.counts[first]);
  const busy = row.busy[end] - row.busy[first];
  const errors = row.errors[end] - row.errors[first];
  const names = row.tally(first, end).slice(0, 5);
  const floor = row.counts[end] - row.counts[first] > end - first ? "at least " : "";
  return el("div", {},
    el("h3", {}, `${count} ${lane.kind === "gpu" ? "kernels and copies" : "spans"}`),
    pairs([
      ["Over", formatDuration(row.ends[end - 1] - row.begins[first])],
      ["Busy", `about ${formatDuration(busy)}`],
      ["Failed", errors ? formatCount(errors) : null],
    ]),
    el("div", { class: "shares" }, ...names.map(([name, time]) => el("p", {},
      swatch(pieceColour(name)), busy > 0 && `${floor}${Math.round((100 * time) / busy)}% `,
      name.label))),
    el("p", { class: "note" }, row.hasPassedDetail()
      ? "This page has no finer detail here. floodline serve has." : "Double click to zoom in."));
}
