// A trial's curve over its parent's and the head's, and the score against each setting.

async function showCurves(trial) {
  const curveOf = async (number) => (await unpack(`details-${Math.floor(number / campaign.block)}`))[number % campaign.block].curve;
  const lines = [];
  for (const [number, role, tone] of [[trial, "this trial", "link"], [campaign.chain.at(-1), "the head", "keep"], [rows[trial].parent, "its parent", "discard"]]) {
    const twin = lines.find((line) => line.number === number);
    const curve = number == null || twin ? null : await curveOf(number);
    if (twin) twin.role += ` and ${role}`;
    else if (curve) lines.push({ number, role, tone, ...curve });
  }
  const entry = ({ number, role, tone }) => make("li", {}, make("i", { style: `background: var(--${tone})` }), `${role} (trial ${number})`);
  byId("curve-legend")?.replaceChildren(...lines.map(entry));
  await drawChart("curve-chart", () => {
    // The first steps lie far from the rest, and would flatten it.
    const later = lines.flatMap(({ y }) => y.slice(Math.floor(y.length / 20)));
    const plot = figure("step", "", { y_range: padded([Math.min(...later), Math.max(...later)]) });
    for (const { x, y, tone } of lines.toReversed()) plot.line({ x, y, line_color: colour(tone), line_width: 2 });
    plot.scatter({ x: lines[0].x.slice(-1), y: lines[0].y.slice(-1), size: 7, fill_color: colour("link"), line_color: null });
    return plot;
  });
}

function curvePlace({ curve }) {
  if (!curve) return [];
  return [
    make("h3", {}, `Its curve, ${curve.name}, as it reported it`),
    make("div", { id: "curve-chart", class: "chart", role: "img", "aria-label": "The curve of this trial, its parent and the head." }),
    make("ul", { id: "curve-legend", class: "legend" }),
  ];
}

function settingChart() {
  const { points } = campaign.settings[byId("setting").selectedIndex];
  const values = points.map(([, value]) => value);
  const words = values.some((value) => typeof value !== "number") ? [...new Set(values.map(String))].sort() : null;
  const placed = points.map(([trial, value]) => [rows[trial], words ? words.indexOf(String(value)) + 1 : value, rows[trial].score]);
  const xs = usualRange(placed.map(([, x]) => x), [], true);
  const ys = usualRange(placed.map(([, , y]) => y), placed.filter(([row]) => row.status === "keep").map(([, , y]) => y));
  const wide = xs[0] > 0 && xs[1] > 20 * xs[0];
  const plot = figure(words ? "choice" : "value", campaign.self_reported ? "score (self-reported)" : "score", {
    ...{ x_axis_type: wide ? "log" : "linear", x_range: wide ? [xs[0] / 1.3, xs[1] * 1.3] : padded(xs), y_range: padded(ys) },
  });
  if (words) wholeTicks(plot.xaxes[0]);
  byId("choices").replaceChildren(...(words ?? []).map((word, index) => make("li", {}, `${index + 1}: ${word}`)));
  scatter(plot, placed, xs, ys);
  return plot;
}

byId("setting")?.addEventListener("change", () => drawChart("setting-chart", settingChart));
