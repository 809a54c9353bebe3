// Starts the page with its panels, which panels.js describes.
startPage([
  addHeapFlames,
  addTimeFlames,
  addTables,
]);
