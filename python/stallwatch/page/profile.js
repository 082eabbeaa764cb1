// Draws a profile: an icicle chart of the modules, and a timeline of one step.
'use strict';

const BOUND_COLOURS = {
  compute: '#2a9d63',
  memory: '#d9730d',
  launch: '#b04bc9',
  communication: '#d6454b'
};
const BAR_COLOURS = {
  module: '#2f7de1',
  operator: '#1aa3b0',
  range: '#808a97',
  kernel: '#2a9d63',
  copy: '#d9730d',
  collective: '#d6454b'
};

function plot(height, traces, layout) {
  const area = el('div', {class: 'chart', style: `height: ${height}px`});
  const font = {
    color: getComputedStyle(document.documentElement).getPropertyValue('--faint'),
    family: 'system-ui, sans-serif'
  };
  const clear = 'rgba(0,0,0,0)';
  chartLibrary.then(
      () => Plotly.newPlot(
          area, traces, {paper_bgcolor: clear, plot_bgcolor: clear, font, ...layout},
          {responsive: true, displaylogo: false, modeBarButtons: [['zoom2d', 'pan2d', 'resetScale2d']]}));
  return area;
}

// A box is as wide as the module with its children, and has the colour of what bounds its own time.
function icicleChart({modules, outside}) {
  const names = new Set(modules.map((module) => module.name));
  const shortName = (module) =>
      (module.name.startsWith(`${module.parent}.`) ? module.name.slice(module.parent.length + 1) : module.name);
  const boxes = [
    {id: 'step', parent: '', label: 'step', total_ms: 0},
    ...outside.map(
        (part) => ({...part, id: `outside ${part.name}`, parent: 'step', label: `${part.name}, outside modules`})),
    ...modules.map((module) => ({
                     ...module,
                     id: `module ${module.name}`,
                     parent: names.has(module.parent) ? `module ${module.parent}` : 'step',
                     label: shortName(module)
                   })),
  ].filter((box, at, all) => all.findIndex((other) => other.id === box.id) === at);
  return plot(
      320, [{
        type: 'icicle',
        tiling: {orientation: 'v'},
        ids: boxes.map((box) => box.id),
        parents: boxes.map((box) => box.parent),
        labels: boxes.map((box) => asText(box.label)),
        values: boxes.map((box) => box.total_ms),
        hovertext: boxes.map((box) => asText(box.type ?? '')),
        hovertemplate: '%{label} %{hovertext}<br>%{percentRoot:.1%} with its children<extra></extra>',
        marker: {colors: boxes.map((box) => BOUND_COLOURS[box.bound] ?? '#808a97')},
        textfont: {color: '#fff'},
        leaf: {opacity: 1},
        pathbar: {visible: false},
      }],
      {margin: {l: 0, r: 0, t: 4, b: 0}});
}

function stepTimeline({length_ms, lanes}) {
  const traces = Object.entries(BAR_COLOURS).map(([kind, color]) => {
    const bars = lanes.flatMap((lane, row) => lane.bars.filter((bar) => bar[3] === kind).map((bar) => [...bar, row]));
    return {
      type: 'bar',
      orientation: 'h',
      name: kind,
      width: 0.9,
      marker: {color},
      base: bars.map((bar) => bar[0]),
      x: bars.map((bar) => bar[1]),
      y: bars.map((bar) => bar[4]),
      customdata: bars.map((bar) => [asText(bar[2]), bar[1]]),
      text: bars.map((bar) => (bar[1] > length_ms / 25 ? asText(bar[2]) : '')),
      textposition: 'inside',
      insidetextanchor: 'start',
      textfont: {color: '#fff', size: 11},
      hovertemplate: '%{customdata[0]}<br>%{customdata[1]:.3~g} ms<extra></extra>',
    };
  });
  return plot(90 + 22 * lanes.length, traces.filter((trace) => trace.x.length > 0), {
    margin: {l: 100, r: 10, t: 26, b: 40},
    barmode: 'overlay',
    uniformtext: {mode: 'hide', minsize: 10},
    legend: {orientation: 'h', y: 1, yanchor: 'bottom'},
    xaxis: {range: [0, length_ms], title: {text: 'milliseconds, with the profiler on', standoff: 4}, showgrid: false},
    yaxis: {
      autorange: 'reversed',
      fixedrange: true,
      zeroline: false,
      showgrid: false,
      tickvals: [...lanes.keys()],
      ticktext: lanes.map((lane) => lane.name)
    },
  });
}
