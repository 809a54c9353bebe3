// The colours of theme.css, for canvases. They change with the theme, so read them when drawing.

const SERIES_COLOURS = 8;

const theme = {
  dark: false,
  font: "",
  text: "",
  muted: "",
  grid: "",
  border: "",
  surface: "",
  raised: "",
  accent: "",
  danger: "",
  warning: "",
  /** Text on a nameColour(). */
  onFill: "",
  /** @type {string[]} */
  series: [],
  /** @type {string[]} */
  fills: [],
};

/**
 * A strong colour, for lines and marks.
 * @param {number} index
 */
function seriesColour(index) {
  return theme.series[index % SERIES_COLOURS];
}

/**
 * Each series' index for seriesColour(). Among several ranks, each has the same in every chart,
 * unless another has taken it. The pictures' Theme.slots() does likewise.
 * @param {SeriesInfo[]} list
 */
function colourSlots(list) {
  const lines = list.filter(({ role }) => role !== "band");
  const byRank = new Set(lines.flatMap(({ rank }) => rank ?? [])).size > 1;
  /** @type {Map<string, number>} */
  const slots = new Map();
  const taken = (/** @type {number} */ slot) => [...slots.values()].includes(slot);
  for (const { id, rank, role } of lines) {
    const own = role === "total" ? 0 : byRank && rank != null ? (rank + 1) % SERIES_COLOURS : null;
    if (own != null && !taken(own)) slots.set(id, own);
  }
  let free = 0;
  for (const { id } of lines) {
    while (taken(free)) free++;
    if (!slots.has(id)) slots.set(id, free);
  }
  return slots;
}

/**
 * A soft colour that a name always gets, for boxes with text in theme.onFill.
 * @param {string} name
 */
function nameColour(name) {
  let hash = 0;
  for (let i = 0; i < name.length; i++) hash = Math.imul(hash ^ name.charCodeAt(i), 0x9e3779b1);
  return theme.fills[(hash >>> 16) % SERIES_COLOURS];
}

/** @param {boolean} dark */
function applyTheme(dark) {
  document.documentElement.dataset.theme = dark ? "dark" : "light";
  const style = getComputedStyle(document.documentElement);
  const read = (/** @type {string} */ name) => style.getPropertyValue(`--${name}`).trim();
  const numbered = (/** @type {string} */ name) =>
    Array.from({ length: SERIES_COLOURS }, (_, i) => read(`${name}-${i}`));
  const plain = ["text", "muted", "grid", "border", "surface", "raised", "accent", "danger"];
  for (const name of [...plain, "warning"]) Object.assign(theme, { [name]: read(name) });
  theme.dark = dark;
  theme.font = `11px ${read("sans")}`;
  theme.onFill = read("on-fill");
  theme.series = numbered("series");
  theme.fills = numbered("fill");
  emit("theme");
  redraw();
}

function startTheme() {
  const system = matchMedia("(prefers-color-scheme: dark)");
  system.addEventListener("change", () => applyTheme(system.matches));
  byId("theme").addEventListener("click", () => applyTheme(!theme.dark));
  applyTheme(system.matches);
}
