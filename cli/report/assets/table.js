// The table of all trials. Only one page of it is ever in the document.

const PAGE_ROWS = 25;

function startTable() {
  const filters = ["outcome", "specialist", "edit"].map((key) => [key, byId(`by-${key}`)]);
  let [found, first, sortKey, order] = [rows, 0, "trial", 1];

  for (const [key, select] of filters) {
    const values = new Set(rows.map((row) => row[key]).filter(Boolean));
    if (key === "outcome" && rows.some((row) => row.failure_label)) values.add("failed");
    for (const value of [...values].sort()) select.append(make("option", { value }, value));
    select.hidden = !values.size;
    select.addEventListener("change", refresh);
  }
  byId("find").addEventListener("input", refresh);
  byId("earlier").addEventListener("click", () => show(first - PAGE_ROWS));
  byId("later").addEventListener("click", () => show(first + PAGE_ROWS));
  const sorters = document.querySelectorAll("[data-sort]");
  for (const button of sorters) {
    button.addEventListener("click", () => {
      const bestFirst = { score: -campaign.sign, gain: -1 }[button.dataset.sort] ?? 1;
      [sortKey, order] = [button.dataset.sort, button.dataset.sort === sortKey ? -order : bestFirst];
      refresh();
    });
  }
  refresh();

  function refresh() {
    const words = byId("find").value.toLowerCase().split(/\s+/).filter(Boolean);
    const passes = (row, key, value) => !value || row[key] === value || (key === "outcome" && value === "failed" && row.failure_label);
    const text = (row) => (row.text ??= [row.trial, row.outcome, row.specialist, campaign.words[row.trial] ?? row.hypothesis].join(" ").toLowerCase());
    found = rows.filter(
      (row) => filters.every(([key, select]) => passes(row, key, select.value)) && words.every((word) => text(row).includes(word)),
    );
    found.sort(({ [sortKey]: a }, { [sortKey]: b }) => (a == null) - (b == null) || order * ((a > b) - (a < b)));
    for (const button of sorters) {
      button.parentElement.ariaSort = button.dataset.sort !== sortKey ? null : order > 0 ? "ascending" : "descending";
    }
    show(0);
  }

  function show(start) {
    first = start;
    const page = found.slice(first, first + PAGE_ROWS);
    byId("table").tBodies[0].replaceChildren(...page.map(tableRow));
    byId("shown").textContent = page.length
      ? `${count(first + 1)} to ${count(first + page.length)} of ${count(found.length)}`
      : "No trial matches.";
    byId("earlier").disabled = first === 0;
    byId("later").disabled = first + PAGE_ROWS >= found.length;
  }
}

function tableRow(row) {
  const cells = {
    trial: trialLink(row.trial, String(row.trial)),
    outcome: make("span", { class: `chip ${row.tone}` }, row.outcome),
    score: number(row.score),
    gain: gainText(row.gain),
    specialist: row.specialist ?? (row.kind === "proposal" ? "" : row.kind),
    hypothesis: make("span", {}, row.hypothesis),
  };
  return make("tr", { "data-trial": row.trial }, Object.entries(cells).map(([name, cell]) => make("td", { class: name }, cell)));
}
