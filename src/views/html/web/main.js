// Starts the page with its panels, which panels.js describes.
startPage([
  addAnswer,
  addCharts,
  addLogMarks,
  addHeat,
  addMarks,
  addStacks,
], [
  addOutput,
  addLanes,
  addHeapFlames,
  addTimeFlames,
  addTables,
]);
