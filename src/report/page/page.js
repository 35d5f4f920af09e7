"use strict";
// Draws the charts from the element #data. Text from the run goes in only through textContent.

const data = JSON.parse(document.getElementById("data").textContent);
const tip = document.getElementById("tip");
const margin = { left: 56, right: 20, top: 12, bottom: 22 };
const redraws = [];

function add(parent, tag, attributes = {}, text = "") {
  const node = tag === "svg" || parent instanceof SVGElement
    ? document.createElementNS("http://www.w3.org/2000/svg", tag)
    : document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  node.textContent = text;
  return parent.appendChild(node);
}

function spell(value, unit, digits = 4) {
  const short = (number) => String(Number(number.toPrecision(digits)));
  const scales = {
    seconds: [[1, "s"], [1e-3, "ms"], [1e-6, "µs"]],
    count: [[1e15, "P"], [1e12, "T"], [1e9, "G"], [1e6, "M"], [1e3, "k"]],
  }[unit] ?? [];
  const [size, suffix] = scales.find(([least]) => Math.abs(value) >= least) ?? [1, ""];
  return short(value / size) + suffix;
}

function showTip(event, lines) {
  tip.textContent = lines.join("\n");
  tip.hidden = false;
  const fits = event.clientX + 14 + tip.offsetWidth < innerWidth;
  tip.style.left = `${fits ? event.clientX + 14 : event.clientX - 14 - tip.offsetWidth}px`;
  tip.style.top = `${Math.min(event.clientY + 14, innerHeight - tip.offsetHeight)}px`;
}

function hideTip() {
  tip.hidden = true;
}

// Maps [low, high] to [from, to], and knows about `count` round numbers within it.
function makeScale(low, high, from, to, count, logarithmic = false) {
  if (low === high) [low, high] = [low - (Math.abs(low) || 1) / 2, high + (Math.abs(high) || 1) / 2];
  const bend = logarithmic ? Math.log10 : (value) => value;
  const scale = (value) => from + (to - from) * (bend(value) - bend(low)) / (bend(high) - bend(low));
  const rough = (bend(high) - bend(low)) / count;
  const power = 10 ** Math.floor(Math.log10(rough));
  const stride = logarithmic
    ? Math.ceil(rough)
    : power * [1, 2, 5, 10].find((factor) => factor * power >= rough * 0.8);
  const first = Math.ceil(bend(low) / stride);
  scale.ticks = Array.from({ length: 2 * count }, (_, i) => (first + i) * stride)
    .filter((tick) => tick <= bend(high))
    .map((tick) => (logarithmic ? 10 ** tick : tick));
  return scale;
}

function drawStepAxis(svg, first, last, width, height) {
  const x = makeScale(first, last, margin.left, width - margin.right, Math.ceil(width / 110));
  for (const tick of x.ticks.filter(Number.isInteger)) {
    const label = tick >= 1e4 && x.ticks.every((each) => each % 1000 === 0) ? spell(tick, "count", 9) : tick;
    add(svg, "text", { x: x(tick), y: height - 5, "text-anchor": "middle" }, label);
  }
  return x;
}

// One huge spike would flatten everything else, so it makes the axis logarithmic.
function drawValueAxis(svg, chart, width, height) {
  const values = chart.lines.flatMap((line) => line.values).sort((a, b) => a - b);
  const [low, high] = [values[0], values.at(-1)];
  const logarithmic = low > 0 && high > 30 * values[values.length >> 1];
  const floor = chart.unit === "number" || logarithmic ? low : 0;
  const y = makeScale(floor, high, height - margin.bottom, margin.top, 4, logarithmic);
  for (const tick of y.ticks) {
    add(svg, "line", { class: "rule", x1: margin.left, x2: width - margin.right, y1: y(tick), y2: y(tick) });
    add(svg, "text", { x: margin.left - 8, y: y(tick) + 4, "text-anchor": "end" }, spell(tick, chart.unit));
  }
  return y;
}

function nearestIndex(steps, distance) {
  return steps.reduce((best, step, i) => (distance(i) < distance(best) ? i : best), 0);
}

function drawChart(svg, chart, marks, height) {
  const width = svg.clientWidth;
  svg.replaceChildren();
  svg.setAttribute("height", height);
  const ends = chart.lines.flatMap((line) => [line.steps[0], line.steps.at(-1)]);
  const x = drawStepAxis(svg, Math.min(...ends), Math.max(...ends), width, height);
  const y = drawValueAxis(svg, chart, width, height);
  for (const step of marks.flatMap((mark) => mark.steps)) {
    if (x(step) < margin.left || x(step) > width) continue;
    add(svg, "path", { class: "mark", d: `M${x(step)} 9l-4 -8h8z` });
  }
  const dots = chart.lines.map((line, index) => {
    const colour = `var(--line${index})`;
    const points = line.steps.map((step, i) => [x(step).toFixed(1), y(line.values[i]).toFixed(1)]);
    add(svg, "polyline", { class: "line", style: `stroke:${colour}`, points: points.join(" ") });
    for (const [cx, cy] of points.length < 40 ? points : []) {
      add(svg, "circle", { cx, cy, r: 2.5, style: `fill:${colour}` });
    }
    return add(svg, "circle", { r: 0, style: `fill:${colour}` });
  });

  svg.onpointermove = (event) => {
    const box = svg.getBoundingClientRect();
    const [left, top] = [event.clientX - box.left, event.clientY - box.top];
    const lines = chart.lines.map((line, index) => {
      // Height counts a little, so that a spike can be picked out from its neighbours.
      const i = nearestIndex(line.steps, (at) =>
        Math.abs(x(line.steps[at]) - left) + Math.abs(y(line.values[at]) - top) / 20);
      dots[index].setAttribute("cx", x(line.steps[i]));
      dots[index].setAttribute("cy", y(line.values[i]));
      dots[index].setAttribute("r", 4);
      return `${line.name} ${spell(line.values[i], chart.unit, 5)} at step ${line.steps[i]}`;
    });
    marks.forEach((mark, index) => {
      if (mark.steps.some((step) => Math.abs(x(step) - left) < 5)) lines.push(`${index + 1}. ${mark.kind}`);
    });
    showTip(event, lines);
  };
  svg.onpointerleave = () => {
    for (const dot of dots) dot.setAttribute("r", 0);
    hideTip();
  };
}

function addChart(chart) {
  const main = chart.unit === "seconds";
  const section = add(document.getElementById("charts"), "section", main ? { class: "wide", id: "step-time" } : {});
  const marked = main && data.marks.some((mark) => mark.steps.length > 0);
  const caption = marked ? "▼ marks a finding" : chart.unit === "count" ? chart.lines[0].name : "";
  add(add(section, "h2", {}, chart.title), "span", {}, caption);
  const svg = add(section, "svg", { role: "img", "aria-label": chart.title });
  if (chart.lines.length > 1) {
    const legend = add(section, "div", { class: "legend" });
    chart.lines.forEach((line, index) => {
      const entry = add(legend, "span");
      add(entry, "i", { style: `background:var(--line${index})` });
      entry.append(line.name);
    });
  }
  redraws.push(() => drawChart(svg, chart, main ? data.marks : [], main ? 190 : 160));
}

function drawHeat(svg, key, heat, layer) {
  const rows = Math.ceil(heat.ranks / heat.group);
  const bins = heat.last_steps.length;
  const rowHeight = Math.max(5, Math.min(22, Math.floor(200 / rows)));
  const [width, height] = [svg.clientWidth, rows * rowHeight + margin.bottom];
  svg.replaceChildren();
  svg.setAttribute("height", height);
  const edges = [heat.first_step - 1, ...heat.last_steps];
  const x = drawStepAxis(svg, edges[0], edges.at(-1), width, height);

  // The scale ends below the rare highest cells, which would leave all others pale.
  const known = layer.cells.filter((cell) => cell !== null).sort((a, b) => a - b);
  const high = known[Math.ceil((known.length - 1) * (1 - 0.25 / Math.max(rows, 10)))] || known.at(-1) || 1;
  const low = Math.min(known[0], high * 0.8);
  key.replaceChildren(spell(low, layer.unit, 3));
  add(key, "i", { class: "scale" });
  key.append(spell(high, layer.unit, 3));

  const rankName = (row) => (heat.group === 1
    ? `rank ${row}`
    : `the highest of ranks ${row * heat.group} to ${Math.min((row + 1) * heat.group, heat.ranks) - 1}`);
  for (let row = 0; row < rows; ++row) {
    if (row % Math.ceil(14 / rowHeight) === 0) {
      const place = { x: margin.left - 8, y: Math.max((row + 0.5) * rowHeight + 4, 10), "text-anchor": "end" };
      add(svg, "text", place, heat.ranks > 99 ? row * heat.group : `rank ${row * heat.group}`);
    }
    layer.cells.slice(row * bins, (row + 1) * bins).forEach((cell, bin) => {
      if (cell === null) return;
      add(svg, "rect", {
        class: "cell",
        x: x(edges[bin]),
        y: row * rowHeight,
        width: x(edges[bin + 1]) - x(edges[bin]),
        height: rowHeight - 1,
        opacity: 0.06 + 0.94 * Math.min((cell - low) / (high - low), 1),
        "data-tip": `${layer.name} ${spell(cell, layer.unit)} a step\n${rankName(row)}\n` +
          `steps ${edges[bin] + 1} to ${edges[bin + 1]}`,
      });
    });
  }
}

function addHeat(heat) {
  const section = document.createElement("section");
  section.id = "heat";
  document.getElementById("charts").after(section);
  add(add(section, "h2", {}, "Ranks over time"), "span", {}, "mean per step");
  const svg = add(section, "svg", { role: "img", "aria-label": "Ranks over time" });
  const legend = add(section, "div", { class: "legend" });
  const buttons = heat.layers.map((layer) => add(legend, "button", {}, layer.name));
  const key = add(legend, "span", { style: "margin-left:auto" });
  let chosen = 0;
  const draw = () => {
    buttons.forEach((button, index) => button.setAttribute("aria-pressed", index === chosen));
    drawHeat(svg, key, heat, heat.layers[chosen]);
  };
  buttons.forEach((button, index) => button.addEventListener("click", () => {
    chosen = index;
    draw();
  }));
  redraws.push(draw);
}

const root = document.documentElement;
const darkness = matchMedia("(prefers-color-scheme: dark)");
darkness.onchange = () => root.classList.toggle("dark", darkness.matches);
darkness.onchange();
document.getElementById("theme").onclick = () => root.classList.toggle("dark");

document.addEventListener("pointermove", (event) => {
  const text = event.target.dataset?.tip;
  if (text) showTip(event, [text]);
});
document.addEventListener("pointerout", (event) => {
  if (event.target.dataset?.tip) hideTip();
});

data.charts.forEach(addChart);
if (data.heat) addHeat(data.heat);
const redraw = () => redraws.forEach((draw) => draw());
addEventListener("resize", redraw);
redraw();
