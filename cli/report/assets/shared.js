// The scripts are joined into one module. A campaign's text reaches the page only as text nodes, through `make`.

const byId = (id) => document.getElementById(id);

function make(tag, attributes, ...children) {
  const element = document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  for (const child of children.flat()) if (child != null && child !== false) element.append(child);
  return element;
}

function unpack(id) {
  const text = atob(byId(id).textContent);
  const bytes = new Uint8Array(text.length);
  for (let index = 0; index < text.length; index++) bytes[index] = text.charCodeAt(index);
  return new Response(new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip"))).json();
}

const campaign = await unpack("data");
const rows = campaign.rows;
for (const row of rows) row.tone = row.failure_label ? "failed" : row.outcome === "declined" ? "discard" : row.outcome;

const count = (value) => value.toLocaleString("en-US");

function number(value, digits = 6) {
  if (value == null) return "";
  const whole = Math.abs(value) >= 10 ** digits && Math.abs(value) < 1e12;
  return (whole ? count(Math.round(value)) : String(Number(value.toPrecision(digits)))).replace("-", "−");
}

const gainText = (gain) => (gain > 0 ? "+" : "") + number(gain, 3);
const scoreText = (score) => number(score) + (campaign.self_reported ? " (self-reported)" : "");
const headline = (row) => `Trial ${row.trial}: ${row.outcome}${row.score == null ? "" : `, ${scoreText(row.score)}`}`;
const trialLink = (trial, text = `trial ${trial}`) => make("button", { class: "link", "data-trial": trial }, text);
