// Sizes, times and readings as people read them. Unknown is "?".

const BYTE_UNITS = ["B", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB"];
const UNIT_SIGNS = new Map([
  ["percent", "%"], ["celsius", " °C"], ["watts", " W"], ["mhz", " MHz"],
]);

/**
 * Three significant digits, or more for a large whole number.
 * @param {number} value
 */
function threeDigits(value) {
  const size = Math.abs(value);
  return value.toFixed(size >= 99.95 ? 0 : size >= 9.995 ? 1 : 2);
}

/**
 * "21.3 GiB"
 * @param {number | null | undefined} bytes
 */
function formatBytes(bytes) {
  if (bytes == null) return "?";
  let power = 0;
  while (Math.abs(bytes) >= 1023.5 * 1024 ** power && power < BYTE_UNITS.length - 1) power++;
  return `${power ? threeDigits(bytes / 1024 ** power) : Math.round(bytes)} ${BYTE_UNITS[power]}`;
}

/**
 * "12,345", "0.0312"
 * @param {number | null | undefined} value
 */
function formatCount(value) {
  if (value == null) return "?";
  if (Math.abs(value) < 1000) return String(Number(value.toPrecision(4)));
  if (Math.abs(value) >= 1e15) return value.toExponential(2);
  return value.toFixed(0).replace(/\B(?=(\d{3})+$)/g, ",");
}

/**
 * "2h14m", "3.10 s", "40.0 ms"
 * @param {number | null | undefined} seconds @returns {string}
 */
function formatDuration(seconds) {
  if (seconds == null) return "?";
  if (seconds < 0) return `-${formatDuration(-seconds)}`;
  if (seconds === 0) return "0 s";
  if (seconds < 0.9995e-6) return `${Math.round(seconds * 1e9)} ns`;
  if (seconds < 0.9995e-3) return `${threeDigits(seconds * 1e6)} µs`;
  if (seconds < 0.9995) return `${threeDigits(seconds * 1e3)} ms`;
  if (seconds < 59.95) return `${threeDigits(seconds)} s`;
  const [days, hours, minutes, rest] = clockParts(Math.round(seconds));
  if (days) return `${days}d${twoDigits(hours)}h`;
  return hours ? `${hours}h${twoDigits(minutes)}m` : `${minutes}m${twoDigits(rest)}s`;
}

/** @param {number | null | undefined} value @param {string} unit As documents name it. */
function formatValue(value, unit) {
  if (value == null) return "?";
  if (unit === "bytes") return formatBytes(value);
  if (unit === "bytes_per_s") return `${formatBytes(value)}/s`;
  if (unit === "seconds") return formatDuration(value);
  const sign = UNIT_SIGNS.get(unit);
  return sign ? `${Number(threeDigits(value))}${sign}` : formatCount(value);
}

/**
 * A round value on a scale.
 * @param {number} value @param {string} unit
 * @param {number} power Of 1024, in which a scale of bytes is round.
 */
function formatTick(value, unit, power) {
  if (!value) return "0";
  if (unit === "seconds") return formatDuration(value);
  const number = Number((value / 1024 ** power).toPrecision(12));
  if (unit === "bytes") return `${number} ${BYTE_UNITS[power]}`;
  if (unit === "bytes_per_s") return `${number} ${BYTE_UNITS[power]}/s`;
  const large = Math.abs(number) >= 1e4 && Number.isInteger(number);
  return `${large ? formatCount(number) : number}${UNIT_SIGNS.get(unit) ?? ""}`;
}

/** @param {number} value */
function twoDigits(value) {
  return String(value).padStart(2, "0");
}

/**
 * Days, hours, minutes and seconds.
 * @param {number} whole
 */
function clockParts(whole) {
  return [whole / 86400, (whole / 3600) % 24, (whole / 60) % 60, whole % 60].map(Math.floor);
}

/**
 * Whole seconds, and the decimals that show `step`.
 * @param {number} time @param {number} step
 */
function splitSeconds(time, step) {
  const decimals = clamp(Math.ceil(-Math.log10(step) - 1e-6), 0, 9);
  const [whole, fraction] = time.toFixed(decimals).split(".");
  return { whole: Number(whole), fraction: fraction ? `.${fraction}` : "" };
}

/**
 * A time since the run's start, as `--from` takes it: "4.25s", "2d03h14m".
 * @param {number} time
 * @param {number} step The smallest difference that must show; by default a pixel's.
 * @returns {string}
 */
function formatElapsed(time, step = axis.perPixel()) {
  if (time < 0) return `-${formatElapsed(-time, step)}`;
  if (time < 1 && step < 0.01) {
    const [scale, sign] = time < 1e-3 && step < 1e-5 ? [1e6, "us"] : [1e3, "ms"];
    const small = splitSeconds(time * scale, step * scale);
    return `${small.whole}${small.fraction}${sign}`;
  }
  const { whole, fraction } = splitSeconds(time, step);
  const parts = clockParts(whole);
  const finest = step >= 86400 ? 0 : step >= 3600 ? 1 : step >= 60 ? 2 : 3;
  let text = "";
  parts.forEach((part, i) => {
    if (i > finest || !(text || part || i === finest)) return;
    text += `${text ? twoDigits(part) : part}${i === 3 ? fraction : ""}${"dhms"[i]}`;
  });
  return text;
}

/**
 * The wall clock at a time of the run, in the reader's zone: "2026-03-01 14:02:11.5". Empty if the
 * run has none.
 * @param {number} time @param {number} step
 */
function formatWall(time, step = axis.perPixel()) {
  if (axis.wallOrigin == null) return "";
  const { whole, fraction } = splitSeconds(axis.wallOrigin + time, Math.max(step, 1e-6));
  const date = new Date(whole * 1000);
  const day = [date.getFullYear(), date.getMonth() + 1, date.getDate()].map(twoDigits).join("-");
  const clock = [date.getHours(), date.getMinutes(), date.getSeconds()].map(twoDigits).join(":");
  return `${day} ${clock}${fraction}`;
}
