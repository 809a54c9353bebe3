// Where answers come from: parts stored in the page, or the server that sent it.

/** A connection may go silent without closing, as through a tunnel or after a laptop's sleep. */
const PATIENCE_MS = 60000;

/** The server did not answer. The page says so, and tries again by itself. */
class ServerGone extends Error {}

const source = {
  /** Whether there is a server to ask. If not, there are parts. */
  served: false,
  /** Whether the run is still growing. */
  live: false,
  /** @type {Map<string, HTMLScriptElement>} */
  stored: new Map(),
  /** @type {Map<string, Promise<any>>} */
  expanded: new Map(),

  open() {
    for (const script of document.scripts)
      if (script.dataset.part) this.stored.set(script.dataset.part, script);
    this.served = !this.stored.has("run") && location.protocol !== "file:";
  },

  /** @param {string} name */
  has(name) {
    return this.stored.has(name);
  },

  /**
   * A stored part, expanded once; null if the page has none of that name.
   * @param {string} name
   * @returns {Promise<any>}
   */
  async part(name) {
    const script = this.stored.get(name);
    if (script && !this.expanded.has(name)) this.expanded.set(name, expandPart(script));
    return this.expanded.get(name) ?? null;
  },

  /**
   * The server's answer. Parameters that are null or undefined are left out.
   * @param {string} name
   * @param {Record<string, string | number | null | undefined>} params
   * @returns {Promise<any>}
   */
  async ask(name, params = {}) {
    const query = new URLSearchParams();
    for (const [key, value] of Object.entries(params))
      if (value != null)
        query.set(key, typeof value === "number" ? plainNumber(value) : value);
    // A token has no spaces, and is often pasted as it is.
    const token = new URLSearchParams(location.search).get("token")?.replaceAll(" ", "+");
    const headers = token ? { Authorization: `Bearer ${token}` } : undefined;
    // @ts-ignore: older TypeScript lacks it
    const signal = AbortSignal.timeout(PATIENCE_MS);
    let response, text;
    try {
      response = await fetch(`api/${name}${String(query) && "?"}${query}`, { headers, signal });
      text = await response.text();
    } catch {
      throw serverGone(`The server does not answer${this.live ? ": the job may have ended" : ""}.`);
    }
    if (response.status === 401 || response.status === 403)
      throw serverGone("The server wants its token. Add ?token= and the token to the address.");
    if (response.status > 500) throw serverGone("The server is busy or gone.");
    if (!response.ok) throw new Error(`${name}: ${response.status} ${text}`);
    return JSON.parse(text);
  },
};

/**
 * The server's answer, or else the stored part, which may be null.
 * @param {string} name @param {Record<string, number>} params
 */
function wholeAnswer(name, params = {}) {
  return source.served ? source.ask(name, params) : source.part(name);
}

/** @param {string} reason */
function serverGone(reason) {
  byId("gone").textContent = `${reason} The page shows what it had, and keeps trying.`;
  byId("gone").hidden = false;
  return new ServerGone(reason);
}

/**
 * To the nanosecond, and with no exponent.
 * @param {number} value
 */
function plainNumber(value) {
  return value.toFixed(9).replace(/\.?0+$/, "");
}

/** @param {HTMLScriptElement} script */
async function expandPart(script) {
  if (script.type === "application/json") return JSON.parse(script.text);
  const binary = atob(script.text);
  const bytes = new Uint8Array(binary.length);
  for (let i = 0; i < binary.length; i++) bytes[i] = binary.charCodeAt(i);
  // @ts-ignore: older TypeScript lacks it
  const inflate = new DecompressionStream("deflate");
  return new Response(new Response(bytes).body?.pipeThrough(inflate)).json();
}

/**
 * Returns a function that starts `work`. While it runs, any number of calls make it run once
 * more afterwards, so answers come in order and the last is never stale.
 * @param {() => Promise<unknown>} work
 */
function latest(work) {
  let running = false;
  let wanted = false;
  return async () => {
    wanted = true;
    if (running) return;
    running = true;
    countWork(1);
    while (wanted) {
      wanted = false;
      await guarded(work);
    }
    running = false;
    countWork(-1);
  };
}

let workUnderWay = 0;

/**
 * Tells screen readers, and tests, whether more is about to be shown.
 * @param {number} change
 */
function countWork(change) {
  workUnderWay += change;
  if (workUnderWay <= 1) byId("page").setAttribute("aria-busy", String(workUnderWay > 0));
}
