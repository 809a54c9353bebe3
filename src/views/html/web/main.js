// Starts the page with its panels, which panels.js describes.
startPage([
  addAnswer,
  addCharts,
  addHeat,
  addMarks,
  addOutput,
  addStacks,
  addLanes,
], [
  addHeapFlames,
  addTimeFlames,
  addTables,
]);
