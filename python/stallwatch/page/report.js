// Builds the page's sections from the JSON that docs/report.md describes. A section with nothing to show is left out.
const report = JSON.parse(document.getElementById('report-data').textContent);
const curves = JSON.parse(document.getElementById('curve-data').textContent);
const fatalError = report.verdict.error;

const isKnown = (value) => value !== null && value !== undefined;
// The JSON writes a number that is not finite as a string.
const NONFINITE = {
  nan: 'NaN',
  inf: '∞',
  '-inf': '-∞'
};
const formatter = (format) => (value) => {
  if (!isKnown(value)) return 'unknown';
  return typeof value === 'string' ? NONFINITE[value] ?? value : format(value);
};
const number = formatter((value) => {
  const size = Math.abs(value);
  if (size > 0 && (size < 1e-3 || size >= 1e12)) return value.toExponential(2);
  return value.toLocaleString('en', size >= 1000 ? {maximumFractionDigits: 0} : {maximumSignificantDigits: 4});
});
const rounded = formatter((value) => number(value >= 1000 ? value : Number(value.toPrecision(3))));
const percent = formatter((share) => `${Math.round(100 * share)}%`);
const dollars = formatter((usd) => `$${usd.toFixed(usd >= 0.1 || usd === 0 ? 2 : 4)}`);
const mebibytes = formatter((mib) => (mib >= 10240 ? `${(mib / 1024).toFixed(1)} GiB` : `${Math.round(mib)} MiB`));
const duration = formatter((s) => {
  if (s > 0 && s < 0.001) return `${Math.round(1e6 * s)} µs`;
  if (s < 1) return `${rounded(1000 * s)} ms`;
  if (s < 120) return `${s.toFixed(1)} s`;
  return s < 7200 ? `${(s / 60).toFixed(1)} min` : `${(s / 3600).toFixed(1)} h`;
});
const milliseconds = formatter((ms) => duration(ms / 1000));
const fileAndLine = (line) => `${line.file.split('/').pop()}:${line.line}`;
const place = (line) => `${fileAndLine(line)} in ${line.function}${line.inside ? `, calling ${line.inside}` : ''}`;
// Messages put commands between backticks.
const prose = (text) => text && text.split(/`([^`]+)`/).map((piece, at) => (at % 2 ? el('code', {}, piece) : piece));

const section = (title, ...content) =>
    (content.flat().some(Boolean) ? el('section', {}, el('h2', {}, title), content) : null);
const facts = (pairs) =>
    el('dl', {}, pairs.filter((pair) => pair[1]).map(([name, text]) => [el('dt', {}, name), el('dd', {}, text)]));
const figures = (pairs) => el(
    'div', {class: 'figures'},
    pairs.filter(Boolean).map(([name, text]) => el('div', {}, el('b', {}, text), el('span', {class: 'faint'}, name))));
const figureIfKnown = (name, value, format) => isKnown(value) && [name, format(value)];
const note = (text) => el('p', {class: 'faint'}, prose(text));

// A heading that starts with # marks a column of numbers. A column with no content is left out.
function table(headings, items, cellsOf) {
  if (!items?.length) return null;
  const rows = items.map((item) => cellsOf(item).map((cell) => (typeof cell === 'number' ? String(cell) : cell)));
  const columns = [...headings.keys()].filter((at) => rows.some((cells) => cells[at]));
  const row = (tag, cells) =>
      el('tr', {}, columns.map((at) => el(tag, headings[at].startsWith('#') ? {class: 'number'} : {}, cells[at])));
  const names = headings.map((heading) => heading.replace('#', ''));
  return el('div', {class: 'wide'}, el('table', {}, row('th', names), rows.map((cells) => row('td', cells))));
}

function overTime(title, tracks, options = {}) {
  if (!tracks.some((track) => track.buckets.length > 1)) return null;
  const end = Math.max(...tracks.map((track) => track.buckets.at(-1)[0])) / 1000;
  const [unit, xTitle] = end < 600 ? [1, 'seconds'] : end < 36000 ? [60, 'minutes'] : [3600, 'hours'];
  return chart(title, tracks, {xScale: 1e-3 / unit, xTitle, fromZero: true, hasLegend: true, ...options});
}
const chartGrid = (...charts) => charts.some(Boolean) && el('div', {class: 'charts'}, charts);

const isDanger = curves.is_danger;
const isTheVerdict = (finding) =>
    finding.cause === report.verdict.cause && finding.target === (report.verdict.target ?? 'job');
const timeAndCost = (seconds, usd) =>
    isKnown(seconds) && seconds > 0 && duration(seconds) + (isKnown(usd) ? ` (${dollars(usd)})` : '');

function headline({run, verdict, findings}) {
  const started = run.started_at?.replace('T', ' ').replace('Z', ' UTC');
  const finding = findings?.find(isTheVerdict);
  // The summary of a plain failure contains the error, which is shown below it with its own line breaks.
  const isTheError = fatalError && verdict.cause === 'failed' && !verdict.target;
  const wasted = !isTheError && finding && timeAndCost(finding.lost_s, finding.lost_usd);
  return [
    el('p', {class: 'faint'}, [run.name, run.outcome, run.hosts?.join(', '), started].filter(Boolean).join(' · ')),
    el('h1', isDanger ? {class: 'danger'} : {}, isTheError ? 'The job failed.' : prose(verdict.summary)),
    fatalError && el('pre', {class: 'traceback'}, fatalError),
    facts([
      ['Evidence', prose(verdict.evidence)],
      // Its share is of the time that the verdict is about, and would contradict the share under "Hot lines".
      ['Line', verdict.line && el('code', {}, place(verdict.line))],
      ['Wasted', wasted && `up to ${wasted}`],
      ['What to do', prose(verdict.remedy)],
      ['Also', prose(verdict.elsewhere)],
      ['Confidence', verdict.confidence === 'low' && 'low'],
    ]),
  ];
}

function keyFigures({run, throughput, training, cost}) {
  const steps =
      training && number(training.steps) + (training.total_steps ? ` of ${number(training.total_steps)}` : '');
  return figures([
    ['wall time', duration(run.wall_s)],
    training && [`${run.settings?.step_unit ?? 'step'}s`, steps],
    figureIfKnown(`${throughput?.unit}s per second`, throughput?.per_s, rounded),
    figureIfKnown('samples per second', throughput?.samples_per_s, rounded),
    throughput?.unit !== 'token' && figureIfKnown('tokens per second', throughput?.tokens_per_s, rounded),
    figureIfKnown('of each batch is padding', throughput?.padding_share, percent),
    run.state === 'running' && training && ['time left', duration(training.eta_s)],
    cost && ['spent', dollars(cost.spent_usd)],
  ]);
}

function fixesSection({fixes, no_gain, replay, verdict}) {
  if (!fixes?.length && (isDanger || verdict.cause === 'unknown')) return null;
  const bases = {measured: 'measured', replayed: 'simulated', estimated: 'estimated', untested: 'not tested'};
  const effects = {
    none: 'none',
    random_stream: 'different random numbers',
    rounding: 'different rounding',
    precision: 'lower precision',
    outputs: 'outputs may change',
  };
  const code = (fix) => fix.code && el('code', {}, fix.code + (fix.line ? `  # ${fileAndLine(fix.line)}` : ''));
  const speedup = (fix) => (isKnown(fix.speedup) ? `${fix.speedup.toFixed(2)}×` : 'unknown');
  const range = (fix) => isKnown(fix.low) && `${fix.low.toFixed(2)} to ${fix.high.toFixed(2)}`;
  return section(
      'Fixes',
      table(
          ['Change', '#Speedup', '#Range', 'Basis', '#Saves', 'Effect on results', 'Next bottleneck'], fixes,
          (fix) => [
              [fix.wording, code(fix)], speedup(fix), range(fix), bases[fix.basis],
              timeAndCost(fix.saves_s, fix.saves_usd), effects[fix.effect_on_results], fix.next_bottleneck]),
      replay?.reason && note(`No prediction: ${replay.reason}.`),
      no_gain?.length > 0 &&
          note(`Simulated, and gains less than 5%: ${no_gain.map((each) => each.wording).join('; ')}.`),
  );
}

function otherFindingsSection({findings}) {
  return section(
      'Other findings',
      table(
          ['Finding', '#Wasted, at most', 'What to do'], findings?.filter((finding) => !isTheVerdict(finding)),
          (each) => [
              [prose(each.summary), each.line && el('code', {}, place(each.line))],
              timeAndCost(each.lost_s, each.lost_usd), prose(each.remedy)]));
}

function notCheckedSection({quality}) {
  if (fatalError) return null;
  return section(
      'Not checked', table(['What', 'How to check it'], quality.not_checked, (each) => [each.what, prose(each.how)]));
}

function phasesSection({training}) {
  if (!training?.by_rank?.length) return null;
  const names = Object.keys(PHASE_COLOURS);
  const rank = training.by_rank.find((each) => each.rank === training.phases_of_rank) ?? training.by_rank[0];
  const bar = (name, share) =>
      [el('span', {class: 'bar', style: `width: ${Math.round(360 * share)}px; background: ${PHASE_COLOURS[name]}`}),
       percent(share)];
  const stepPhases = names.filter((name) => name !== 'startup');
  const hasRanks = training.by_rank.length > 1;
  return section(
      'Where the time goes',
      table(
          [
            'Phase', hasRanks ? `Share of the run, on rank ${rank.rank}` : 'Share of the run', '#Per step',
            '#On the GPU'
          ],
          names.filter((name) => rank.phases[name] !== 0),
          (name) =>
              [name, bar(name, rank.phases[name]), name !== 'startup' && milliseconds(rank.step_ms[name]),
               training.device_phases && percent(training.device_phases[name])]),
      hasRanks && el('h3', {}, 'Time per step on each rank'),
      hasRanks &&
          table(
              ['Rank', ...stepPhases.map((name) => `#${name}`), '#of which waiting for other ranks'], training.by_rank,
              (each) =>
                  [each.rank, ...stepPhases.map((name) => milliseconds(each.step_ms[name])),
                   milliseconds(each.exchange_ms)]),
  );
}

function stagesSection({stages, channels, verdict, training}) {
  const working =
      (stages ?? [])
          .filter((stage) => stage.name === verdict.stage || stage.items !== null || stage.cores_used >= 0.02)
          .filter((stage, place) => place < 60 || stage.name === verdict.stage);
  const headings = [
    'Stage', '#Workers', '#Items', '#Per item', '#Cores', '#Computing', '#CPU, GIL or lock wait', '#I/O, GPU or sleep',
    '#No input', '#Output full'
  ];
  const cellsOf = ({time, ...stage}) => {
    const shares =
        [time.computing, time.core_wait + time.gil + time.lock, time.outside + time.device, time.starved, time.blocked];
    return [
      stage.name, stage.replicas, isKnown(stage.items) && number(stage.items),
      isKnown(stage.busy_ms_per_item) && milliseconds(stage.busy_ms_per_item), stage.cores_used.toFixed(2),
      ...shares.map(percent)
    ];
  };
  const hasGraph = working.length > 0 && (!training || channels?.length > 0);
  return section(
      'Stages', hasGraph && graph(working, channels ?? [], verdict.stage), table(headings, working, cellsOf));
}

// A line that several stages run gets one row, so that its shares are read side by side.
function hotLinesSection({stages, verdict}) {
  const shares = new Map();
  for (const stage of (stages ?? []).filter((each, place) => place < 60 || each.name === verdict.stage)) {
    for (const line of (stage.hot_lines ?? []).filter((each) => each.share >= 0.01).slice(0, 3)) {
      const key = `${line.file}:${line.line}`;
      if (!shares.has(key)) shares.set(key, {line, texts: []});
      shares.get(key).texts.push(`${percent(line.share)} of ${stage.name}`);
    }
  }
  return section(
      'Hot lines',
      table(
          ['Line', 'Share of the stage\'s busy time'], [...shares.values()],
          ({line, texts}) => [place(line), texts.join(', ')]));
}

function overTimeSection({phases}) {
  const tracks = Object.entries(PHASE_COLOURS).flatMap(([name, colour]) => {
    const track = curves.phases.find((each) => each.name === name);
    return track ? [{...track, colour}] : [];
  });
  return section(
      'Over time',
      chartGrid(overTime('Phases, % of the time', tracks, {stacked: true}), overTime('Cores used', curves.cores)),
      table(
          ['#From', '#To', 'Bottleneck'], phases,
          (period) => [duration(period.from_s), duration(period.to_s), prose(period.summary)]),
  );
}

function metricsSection({metrics, run}) {
  if (curves.metrics.length === 0) return null;
  const stepUnit = run.settings?.step_unit ?? 'step';
  const varies = ({name, buckets}) =>
      buckets.length > 1 && (metrics[name].min !== metrics[name].max || metrics[name].nonfinite > 0);
  const find = (name) => curves.metrics.find((curve) => curve.name === name && varies(curve));
  const usual = ['loss', 'lr', 'grad_norm'].map(find).filter(Boolean);
  const evaluation = find('loss') && curves.metrics.find((curve) => curve.name === 'eval_loss');
  const rest = curves.metrics.filter((curve) => !usual.includes(curve) && curve !== evaluation);
  const groups = [...usual, ...rest.filter(varies)].map(
      (curve) => (curve.name === 'loss' && evaluation ? [curve, {...evaluation, asDots: true}] : [curve]));
  const constants = rest.filter((curve) => !varies(curve));

  const filter = el('input', {type: 'search', placeholder: 'Filter', 'aria-label': 'Filter the metrics'});
  const isLog = el('input', {type: 'checkbox'});
  const content = el('div');
  const show = () => {
    const matches = (curve) => curve.name.toLowerCase().includes(filter.value.toLowerCase());
    const titleOf = (group) => group.map(({name}) => `${name}: ${number(metrics[name].last)}`).join(', ');
    const whenLogged = ({count, last_step}) =>
        (count === 1 ? `once, at ${stepUnit} ${number(last_step)}` :
                       `${number(count)} times, up to ${stepUnit} ${number(last_step)}`);
    for (const drawn of content.querySelectorAll('.js-plotly-plot')) Plotly.purge(drawn);
    const charts = groups.filter((group) => group.some(matches))
                       .map((group) => chart(titleOf(group), group, {xTitle: stepUnit, isLog: isLog.checked}));
    const values = table(
        ['Metric with one value', '#Value', 'Logged'], constants.filter(matches),
        ({name}) => [name, number(metrics[name].last), whenLogged(metrics[name])]);
    content.replaceChildren(...[chartGrid(...charts), values].filter(Boolean));
  };
  filter.oninput = isLog.oninput = show;
  show();
  const hint = el('span', {class: 'faint'}, 'Drag to zoom, and double-click to reset.');
  const tools = el('div', {class: 'tools'}, filter, el('label', {}, isLog, ' log scale'), hint);
  return section('Metrics', groups.length > 0 && tools, content);
}

function memorySection({memory}) {
  if (!isKnown(memory?.peak_rss_mib)) return null;
  return section(
      'Memory',
      figures([
        ['peak RSS', mebibytes(memory.peak_rss_mib)],
        figureIfKnown('peak PSS', memory.peak_pss_mib, mebibytes),
        figureIfKnown('limit', memory.limit_mib, mebibytes),
        memory.growing && [`growth of ${memory.growing} per hour`, mebibytes(memory.growth_mib_per_hour)],
        figureIfKnown('until it is full', memory.full_in_s, duration),
      ]),
      overTime('Memory held, MiB (without mapped files, which RSS includes)', curves.memory),
      table(
          ['Process', '#Rank', '#Processes', '#Peak held'], memory.processes,
          (each) => [each.name, each.rank, each.processes, mebibytes(each.peak_mib)]),
      table(
          ['Region', '#RAM change', '#RAM peak', '#VRAM change'], memory.regions,
          (each) => [each.name, ...[each.ram_delta_mib, each.ram_peak_mib, each.vram_delta_mib].map(mebibytes)]),
  );
}

function gpusSection({gpus}) {
  const idleReasons = (gpu) => Object.entries(gpu.idle_for ?? {})
                                   .filter(([, share]) => share >= 0.01)
                                   .map(([reason, share]) => `${reason} ${percent(share)}`)
                                   .join(', ');
  const cellsOf = (gpu) =>
      [`${gpu.index} ${gpu.name ?? ''}`, gpu.rank, percent(gpu.busy_share),
          ...[gpu.sm_active_pct, gpu.tensor_active_pct].map((pct) => isKnown(pct) && percent(pct / 100)),
          idleReasons(gpu), isKnown(gpu.peak_vram_mib) && mebibytes(gpu.peak_vram_mib),
          isKnown(gpu.power_w) && `${rounded(gpu.power_w)} W`,
          isKnown(gpu.energy_wh) && `${rounded(gpu.energy_wh)} Wh`];
  return section(
      'GPUs',
      table(
          [
            'GPU', '#Rank', '#Busy', '#SMs active', '#Tensor cores', 'Why it was idle', '#Peak VRAM', '#Power',
            '#Energy'
          ],
          gpus, cellsOf),
      overTime('Utilization, %', curves.gpus));
}

function profileSection({profile}) {
  if (!profile) return null;
  const flops = formatter((amount) => {
    const power = Math.min(Math.floor(Math.log10(Math.max(amount, 1)) / 3), 5);
    return amount > 0 ? `${rounded(amount / 1000 ** power)} ${['', 'k', 'M', 'G', 'T', 'P'][power]}FLOP` : '';
  });
  const largest = (rows) => rows.filter((each) => each.share >= 0.005).slice(0, 15);
  const moduleCells = (each) =>
      [each.name, each.type, percent(each.share), milliseconds(each.forward_ms), milliseconds(each.backward_ms),
       flops(each.flops), each.bound];
  const operatorCells = (each) =>
      [each.name.slice(0, 100), percent(each.share), number(each.count), milliseconds(each.total_ms), flops(each.flops),
       each.bound];
  return section(
      'Inside a step', figures([
        [profile.timed_on === 'gpu' ? 'of kernels in a step' : 'in a step', milliseconds(profile.total_ms)],
        profile.flops_per_step > 0 && ['in a step', flops(profile.flops_per_step)],
        profile.flops_per_s > 0 && ['a second', flops(profile.flops_per_s)],
        figureIfKnown(`MFU, of the ${profile.precision} peak`, profile.mfu, percent),
        figureIfKnown('a step before the profile', profile.step_before_ms, milliseconds),
        figureIfKnown('a step after it', profile.step_after_ms, milliseconds),
      ]),
      profile.modules.length > 0 &&
          [
            el('h3', {}, 'Modules'), icicleChart(profile),
            note(
                'Green is bound by compute, orange by memory, and purple by launch overhead. Click a module to zoom in.')
          ],
      table(
          ['Module', 'Type', '#Share', '#Forward', '#Backward', '#FLOPs', 'Bound by'], largest(profile.modules),
          moduleCells),
      el('h3', {}, 'Operators'),
      table(['Operator', '#Share', '#Calls', '#Time', '#FLOPs', 'Bound by'], largest(profile.operators), operatorCells),
      curves.step?.lanes.length > 0 && [el('h3', {}, 'One step'), stepTimeline(curves.step)]);
}

function breakdownSection({breakdown}) {
  const cellsOf =
      (part) => [part.wording, percent(part.share), duration(part.time_s), isKnown(part.usd) && dollars(part.usd)];
  return section(
      'The run’s time',
      table(['Part', '#Share', '#Time', '#Cost'], breakdown?.filter((part) => part.share >= 0.005), cellsOf));
}

function kernelsSection({kernels}) {
  const cellsOf = (each) =>
      [each.name.slice(0, 200), each.inside, number(each.count), milliseconds(each.total_ms), percent(each.share)];
  return section('Kernels', table(['Name', 'Launched by', '#Count', '#Time', '#Share'], kernels, cellsOf));
}

function modelsSection({models}) {
  const providers = (model) =>
      (model.providers ?? []).map((provider) => `${provider.name} ${percent(provider.time_share)}`).join(', ');
  const cellsOf =
      (each) => [each.name, number(each.runs), milliseconds(each.p50_ms), milliseconds(each.p99_ms), providers(each)];
  return section('Models', table(['Model', '#Runs', '#p50', '#p99', 'Providers'], models, cellsOf));
}

function generationSection({generation}) {
  return generation && section('Generation', figures([
                                 ['requests', number(generation.requests)],
                                 figureIfKnown('prompts in a request', generation.batch_size, rounded),
                                 figureIfKnown('prompt tokens', generation.prompt_tokens, number),
                                 ['generated tokens', number(generation.generated_tokens)],
                                 figureIfKnown('to the first token, p50', generation.ttft_p50_ms, milliseconds),
                                 figureIfKnown('to the first token, p99', generation.ttft_p99_ms, milliseconds),
                                 figureIfKnown('between tokens, p50', generation.inter_token_p50_ms, milliseconds),
                                 figureIfKnown('between tokens, p99', generation.inter_token_p99_ms, milliseconds),
                                 ['of the time is prefill', percent(generation.prefill_share)],
                                 figureIfKnown('MiB of KV cache', generation.kv_cache_mib, rounded),
                                 figureIfKnown('per million tokens', generation.usd_per_million_tokens, dollars),
                               ]));
}

const placeOf = (line) => line && `${line.file.split('/').pop()}:${line.line}`;

function mapsSection({maps}) {
  const cellsOf = (map) =>
      [map.name, placeOf(map.line), map.cache?.replace('_', ' '), `${number(map.count)} ${map.unit}s`,
       duration(map.total_s), rounded(map.per_s), number(map.workers)];
  return section('Maps', table(['Map', 'Line', 'Cache', '#Count', '#Time', '#Per second', '#Workers'], maps, cellsOf));
}

function compilesSection({compiles}) {
  const cellsOf =
      (each) => [each.function, placeOf(each.line), each.reason, number(each.count), duration(each.total_s)];
  return section(
      'Compiles', table(['Function', 'Line', 'Why again', '#Count', '#Time'], compiles?.slice(0, 10), cellsOf));
}

function costSection({cost}) {
  return cost && section('Cost', figures([
                           ['per hour', dollars(cost.usd_per_hour)],
                           ['spent', dollars(cost.spent_usd)],
                           figureIfKnown('wasted', cost.wasted_usd, dollars),
                           figureIfKnown('projected total', cost.projected_usd, dollars),
                           figureIfKnown('per million tokens', cost.usd_per_million_tokens, dollars),
                         ]));
}

function messagesSection({messages}) {
  const latest = messages?.filter((message) => message.text !== fatalError).slice(-50);
  return section(
      'Messages', table(['#Time', 'Level', 'Text'], latest, (each) => [duration(each.time_s), each.level, each.text]));
}

function runSection({run, quality, cost}) {
  const pairs = (object, between) => Object.entries(object ?? {}).map((pair) => pair.join(between)).join(', ');
  return section(
      'Run', facts([
        [run.outcome === 'imported' ? 'Imported from' : 'Command', el('code', {}, (run.command ?? []).join(' '))],
        ['Commit', run.git_commit],
        ['Versions', pairs(run.versions, ' ')],
        ['Settings', pairs(run.settings, '=')],
        ['Cost', !cost && isKnown(run.wall_s) && prose('unknown; pass `--price USD_PER_HOUR` to see it')],
        ...(quality.unseen ?? []).map((text) => ['Not recorded', prose(text)]),
      ]));
}

const parts = [
  headline,          keyFigures,    fixesSection,    otherFindingsSection, notCheckedSection,
  generationSection, mapsSection,   compilesSection, phasesSection,        profileSection,
  breakdownSection,  stagesSection, hotLinesSection, overTimeSection,      metricsSection,
  memorySection,     gpusSection,   kernelsSection,  modelsSection,        costSection,
  messagesSection,   runSection
];
document.querySelector('main').replaceWith(el('main', {}, parts.map((part) => part(report))));
