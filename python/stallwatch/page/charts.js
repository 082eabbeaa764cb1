// Builds the page's elements and charts. Text from the run is never markup: it becomes a text node, or is escaped with
// `asText`.
"use strict";

const COLOURS = ["#2f7de1", "#d9730d", "#2a9d63", "#b04bc9", "#d6454b", "#1aa3b0", "#a08a1b", "#808a97"];
// A phase has the same colour and position in every report. The model's own phases are green and blue.
const PHASE_COLOURS = {
  startup: "#808a97",
  input: "#d9730d",
  forward: "#2a9d63",
  backward: "#2f7de1",
  optimizer: "#1aa3b0",
  evaluation: "#b04bc9",
  checkpoint: "#d6454b",
  other: "#c9b458",
};

function fill(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  element.append(
      ...children.flat(Infinity).filter((child) => child instanceof Node || (child && typeof child === "string")));
  return element;
}
const el = (tag, attributes = {}, ...children) => fill(document.createElement(tag), attributes, children);
const svg = (tag, attributes = {}, ...children) =>
    fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

// Plotly reads tags in its labels.
const asText = (text) => text.replace(/[&<>%]/g, (letter) => `&#${letter.charCodeAt(0)};`);

async function loadChartLibrary() {
  const packed =
      Uint8Array.from(atob(document.getElementById("chart-library").textContent), (byte) => byte.charCodeAt(0));
  const source = await new Response(new Blob([packed]).stream().pipeThrough(new DecompressionStream("gzip"))).text();
  document.head.append(el("script", {}, source));
}
const chartLibrary = loadChartLibrary();

// A bucket is [step, mean]. If it merges several points, it also has their minimum, maximum and count of NaNs.
function tracesOf({name, buckets, asDots, colour}, {xScale = 1, stacked = false}) {
  const x = buckets.map((bucket) => bucket[0] * xScale);
  const column = (index) => buckets.map((bucket) => (bucket.length > index ? bucket[index] : bucket[1]));
  const line =
      {name: asText(name), x, y: column(1), line: {color: colour, width: stacked ? 0 : 1.5}, marker: {color: colour}};
  // A stacked value is the mean of the period that ends at its point.
  if (stacked)
    return [{...line, line: {...line.line, shape: "vh"}, mode: "lines", stackgroup: "all", fillcolor: colour}];
  const traces = [{...line, mode: asDots || buckets.length < 2 ? "markers" : "lines"}];
  if (buckets.some((bucket) => bucket[2] < bucket[3])) {
    const edge = {x, mode: "lines", showlegend: false, line: {color: `${colour}66`, width: 0.7}};
    traces.unshift(
        {...edge, name: "min", y: column(2)},
        {...edge, name: "max", y: column(3), fill: "tonexty", fillcolor: `${colour}33`});
  }
  const nonfinite = x.filter((_, index) => buckets[index][4] > 0);
  if (nonfinite.length > 0) {
    const marker = {symbol: "x", color: "#d6454b"};
    traces.push({
      name: "NaN or infinite",
      x: nonfinite,
      y: nonfinite.map(() => 0.97),
      yaxis: "y2",
      mode: "markers",
      marker,
      hoverinfo: "x+name"
    });
  }
  return traces;
}

// A run may have a thousand metrics, so all but the first charts are drawn only when they come near the screen.
let chartsAtOnce = 30;
function chart(title, curves, options) {
  const area = el("div", {class: "chart"});
  const style = getComputedStyle(document.documentElement);
  const colour = (name) => style.getPropertyValue(name);
  const axis = {gridcolor: colour("--rule"), zeroline: false, automargin: true, exponentformat: "e"};
  const draw = async () => {
    await chartLibrary;
    const traces = curves.flatMap((curve, at) => tracesOf({colour: COLOURS[at % COLOURS.length], ...curve}, options));
    const layout = {
      margin: {l: 48, r: 30, t: 26, b: 36},
      paper_bgcolor: "rgba(0,0,0,0)",
      plot_bgcolor: "rgba(0,0,0,0)",
      font: {color: colour("--faint"), family: "system-ui, sans-serif"},
      modebar: {orientation: "v", bgcolor: "rgba(0,0,0,0)", color: colour("--rule"), activecolor: colour("--faint")},
      hovermode: "x unified",
      hoverlabel: {bgcolor: colour("--card"), font: {color: colour("--ink")}, namelength: 40},
      showlegend: curves.length > 1 || options.hasLegend === true,
      legend: {orientation: "h", y: 1, yanchor: "bottom", traceorder: "normal"},
      xaxis: {...axis, exponentformat: "SI", title: {text: options.xTitle, standoff: 4}},
      yaxis: {
        ...axis,
        type: options.isLog ? "log" : "linear",
        rangemode: options.fromZero ? "tozero" : "normal",
        hoverformat: ".4~g"
      },
      yaxis2: {overlaying: "y", visible: false, range: [0, 1], fixedrange: true},
    };
    await Plotly.newPlot(
        area, traces, layout,
        {responsive: true, displaylogo: false, modeBarButtons: [["zoom2d", "pan2d", "resetScale2d", "toImage"]]});
  };
  const watcher = new IntersectionObserver(
      (entries) => {
        if (!entries.some((entry) => entry.isIntersecting)) return;
        watcher.disconnect();
        draw();
      },
      {rootMargin: "2000px"},
  );
  if (chartsAtOnce-- > 0) {
    draw();
  } else {
    watcher.observe(area);
  }
  return el("div", {}, el("h3", {}, title), area);
}

// Draws stages from left to right. They come in the order that items flow, so a channel to an earlier one is a cycle.
function graph(stages, channels, limit) {
  const [width, height, across, down] = [170, 58, 270, 84];
  const places = new Map();
  const rows = [];
  for (const stage of stages) {
    const producers =
        channels.filter((channel) => channel.consumers.includes(stage.name)).flatMap((channel) => channel.producers);
    const depth =
        Math.max(0, ...producers.filter((name) => places.has(name)).map((name) => places.get(name).depth + 1));
    rows[depth] = (rows[depth] ?? 0) + 1;
    places.set(stage.name, {depth, x: 2 + depth * across, y: 30 + (rows[depth] - 1) * down});
  }
  const edges = channels.flatMap(
      (channel) => channel.producers.flatMap(
          (producer) => channel.consumers.map((consumer) => {
            const [from, to] = [places.get(producer), places.get(consumer)];
            if (!from || !to) return [];
            const isNext = to.depth === from.depth + 1;
            const [x1, x2] = isNext ? [from.x + width, to.x] : [from.x + width / 2, to.x + width / 2];
            const [y1, y2] = isNext ? [from.y + height / 2, to.y + height / 2] : [from.y, to.y];
            const [x, y] = [(x1 + x2) / 2, (y1 + y2) / 2];
            const bend = isNext ? `${x} ${y1} ${x} ${y2}` : `${x1} ${y1 - 20} ${x2} ${y2 - 20}`;
            const full = channel.mean_fill_pct === null ? "unbounded" : `${Math.round(channel.mean_fill_pct)}% full`;
            return [
              svg("path", {d: `M${x1} ${y1} C${bend} ${x2} ${y2}`, "marker-end": "url(#arrow)"}),
              svg("text", {x, y: y - (isNext ? 7 : 19), class: "faint"}, full),
            ];
          }),
          ),
  );
  const boxes = stages.map((stage) => {
    const {x, y} = places.get(stage.name);
    const busy = Math.min(Math.max(1 - stage.time.starved - stage.time.blocked - stage.time.idle, 0), 1);
    const name = [...stage.name].length > 16 ? `${[...stage.name].slice(0, 15).join("")}…` : stage.name;
    return svg(
        "g",
        {transform: `translate(${x} ${y})`},
        svg("title", {}, stage.name),
        svg("rect", {width, height, rx: 7, class: stage.name === limit ? "stage limit" : "stage"}),
        svg("text", {x: width / 2, y: 20}, name + (stage.replicas > 1 ? ` ×${stage.replicas}` : "")),
        svg("text", {x: width / 2, y: 38, class: "faint"},
            `${stage.name === limit ? "bottleneck, " : ""}busy ${Math.round(100 * busy)}%`),
        svg("rect", {x: 10, y: 45, width: (width - 20) * busy, height: 5, class: "busy"}),
    );
  });
  const arrow = svg(
      "marker", {id: "arrow", viewBox: "0 0 8 8", refX: 8, refY: 4, markerWidth: 8, markerHeight: 8, orient: "auto"},
      svg("path", {d: "M0 0L8 4L0 8z"}));
  const size = {width: (rows.length - 1) * across + width + 4, height: Math.max(...rows) * down + 8};
  return el("div", {class: "wide"}, svg("svg", {...size, class: "graph"}, arrow, edges, boxes));
}
