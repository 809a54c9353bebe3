// The block of tables: whichever the document `tables` has.

const SLOW_REFRESH_MS = 3000;

/**
 * Refreshes a costly block as a live run grows: only now and then, but always once more at the end.
 * @param {() => unknown} refresh
 */
function refreshSlowly(refresh) {
  let waiting = false;
  listen("run", () => {
    if (waiting) return;
    waiting = true;
    setTimeout(() => {
      waiting = false;
      refresh();
    }, source.live ? SLOW_REFRESH_MS : 0);
  });
}

async function addTables() {
  /** @type {Map<string, SortableTable>} */
  const tables = new Map();
  /** @type {ReturnType<typeof addBlock> | undefined} */
  let block;
  const load = latest(async () => {
    const answer = await wholeAnswer("tables");
    /** @type {TableSpec[]} */
    const specs = answer?.tables ?? [];
    specs.forEach((spec, place) => {
      if (tables.has(spec.id)) return tables.get(spec.id)?.show(spec);
      const table = new SortableTable(spec);
      tables.set(spec.id, table);
      block ??= addBlock("Tables", 30);
      block.body.insertBefore(table.element, block.body.children[place] ?? null);
    });
  });
  refreshSlowly(load);
  await load();
}
