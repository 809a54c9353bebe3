// Starts the page with its panels, which panels.js describes.
startPage([
  addAnswer,
  addCharts,
  addHeat,
  addHeapFlames,
  addTimeFlames,
  addTables,
  addMarks,
  addOutput,
  addStacks,
  addLanes,
]);
