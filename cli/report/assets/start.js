// Wires the page up.

document.addEventListener("click", ({ target }) => {
  const trial = target.closest("[data-trial]")?.dataset.trial;
  if (trial) openTrial(Number(trial));
});
byId("close").addEventListener("click", () => byId("trial").close());
byId("trial").addEventListener("mousedown", ({ offsetX, target }) => {
  if (target === byId("trial") && offsetX < 0) target.close(); // on the backdrop
});

showWholeDiff();
startTree();
startTable();

for (const id of ["axis", "whole-range"]) byId(id)?.addEventListener("change", () => drawChart("score-chart", scoreChart));
matchMedia("(prefers-color-scheme: dark)").addEventListener("change", drawCharts);
await drawCharts();
document.body.dataset.ready = "";
