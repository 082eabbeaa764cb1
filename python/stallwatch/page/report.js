// The sections of the page, from the JSON of docs/report.md.
const report = JSON.parse(document.getElementById("report-data").textContent);
const curves = JSON.parse(document.getElementById("curve-data").textContent);

const known = (format) => (value) =>
    (value === null || value === undefined ? "unknown" :
         typeof value === "string"         ? value :
                                             format(value));
const number = known((value) => {
  const size = Math.abs(value);
  return size > 0 && (size < 1e-3 || size >= 1e12) ?
      value.toExponential(2) :
      value.toLocaleString("en", size >= 1000 ? {maximumFractionDigits: 0} : {maximumSignificantDigits: 4});
});
const percent = known((share) => `${Math.round(100 * share)}%`);
const dollars = known((usd) => `$${usd.toFixed(usd >= 0.1 || usd === 0 ? 2 : 4)}`);
const mebibytes = known((mib) => (mib >= 10240 ? `${(mib / 1024).toFixed(1)} GiB` : `${Math.round(mib)} MiB`));
const duration = known(
    (s) =>
        (s < 1 ? `${number(1000 * s)} ms` :
             s < 120 ? `${s.toFixed(1)} s` :
             s < 7200 ? `${(s / 60).toFixed(1)} min` :
                        `${(s / 3600).toFixed(1)} h`));
const milliseconds = known((ms) => duration(ms / 1000));
const place = (line) =>
    `${line.function}, ${line.file.split("/").pop()}:${line.line}${line.inside ? ` (${line.inside})` : ""}`;

const section = (title, ...content) =>
    (content.flat().some(Boolean) ? el("section", {}, el("h2", {}, title), content) : null);
const facts = (pairs) =>
    el("dl", {}, pairs.filter((pair) => pair[1]).map(([name, text]) => [el("dt", {}, name), el("dd", {}, text)]));
const figures = (pairs) => el(
    "div", {class: "figures"},
    pairs.filter(Boolean).map(([name, text]) => el("div", {}, el("b", {}, text), el("span", {class: "faint"}, name))));

// A heading that begins with # is of a column of numbers.
function table(headings, items, cellsOf) {
  if (!items?.length) return null;
  const row = (tag, cells) => el(
      "tr", {}, cells.map((cell, at) => el(tag, headings[at].startsWith("#") ? {class: "number"} : {}, String(cell))));
  const names = headings.map((heading) => heading.replace("#", ""));
  return el("div", {class: "wide"}, el("table", {}, row("th", names), items.map((item) => row("td", cellsOf(item)))));
}

function overTime(title, tracks, options = {}) {
  return tracks.length > 0 ?
      chart(title, tracks, {xScale: 1e-3, xTitle: "seconds", fromZero: true, hasLegend: true, ...options}) :
      null;
}

function verdictPart({run, verdict, throughput, training, cost}) {
  const isDanger = ["hang", "divergence", "out_of_memory", "memory_growth", "memory_pressure"].includes(verdict.cause);
  return [
    el("p", {class: "faint"},
       [run.name, run.outcome, run.hosts?.join(", "), run.started_at].filter(Boolean).join(" · ")),
    el("h1", isDanger ? {class: "danger"} : {}, verdict.summary),
    facts([
      ["Evidence", verdict.evidence],
      ["Line", verdict.line && `${percent(verdict.line.share)} in ${place(verdict.line)}`],
      ["Try", verdict.remedy],
      ["Also", verdict.elsewhere],
      ["Confidence", verdict.confidence === "low" && "low"],
    ]),
    figures([
      ["wall time", duration(run.wall_s)],
      throughput && [`${throughput.unit}s a second`, number(throughput.per_s)],
      training &&
          [
            `${run.settings?.step_unit ?? "step"}s`,
            number(training.steps) + (training.total_steps ? ` of ${number(training.total_steps)}` : "")
          ],
      run.state === "running" && training && ["left", duration(training.eta_s)],
      cost && ["spent", dollars(cost.spent_usd)],
    ]),
  ];
}

function fixesPart({fixes, no_gain, replay, findings, cost}) {
  const saving = (usd, seconds) => (cost ? dollars(usd) : duration(seconds));
  return [
    section(
        "Fixes",
        table(
            ["Change", "#Speedup", "#Range", "#Saves", "Next limit"], fixes,
            (fix) =>
                [fix.wording, `${fix.speedup.toFixed(2)}×`, `${fix.low.toFixed(2)} to ${fix.high.toFixed(2)}`,
                 saving(fix.saves_usd, fix.saves_s), fix.next_bottleneck]),
        replay && !fixes?.length &&
            el("p", {}, replay.reason ? `No prediction: ${replay.reason}.` : "Nothing that was tried would gain 5%."),
        no_gain?.length > 0 && el("p", {class: "faint"}, `No gain: ${no_gain.map((each) => each.wording).join("; ")}.`),
        ),
    section(
        "Findings",
        table(
            ["Finding", "#Up to", "Remedy"], findings,
            (each) => [each.summary, saving(each.lost_usd, each.lost_s), each.remedy])),
  ];
}

function stagesPart({stages, channels, verdict}) {
  const working =
      (stages ?? [])
          .filter((stage) => stage.name === verdict.stage || stage.items !== null || stage.cores_used >= 0.02)
          .slice(0, 60);
  const lines = working.flatMap(
      (stage) => (stage.hot_lines ?? []).filter((line) => line.share >= 0.01).slice(0, 3).map((line) => [stage.name, percent(line.share), place(line)]));
  const headings = [
    "Stage", "#Replicas", "#Items", "#Each", "#Cores", "#Computing", "#Core, GIL, lock", "#I/O, GPU, sleep", "#Starved",
    "#Blocked"
  ];
  return section(
      "Stages",
      working.length > 0 && graph(working, channels ?? [], verdict.stage),
      table(
          headings, working,
          ({time, ...stage}) =>
              [...[stage.name, stage.replicas, number(stage.items), milliseconds(stage.busy_ms_per_item),
                   stage.cores_used.toFixed(2)],
               ...[time.computing, time.core_wait + time.gil + time.lock, time.outside + time.device, time.starved,
                   time.blocked]
                   .map(percent),
  ]),
      lines.length > 0 && [el("h3", {}, "Hot lines"), table(["Stage", "#Share", "Line"], lines, (cells) => cells)],
  );
}

function timePart({phases, training}) {
  const charts = [
    overTime("Phases, % of the time", curves.phases, {stacked: true}), overTime("Cores used", curves.cores)
  ].filter(Boolean);
  const names = ["input", "forward", "backward", "optimizer", "evaluation", "checkpoint", "other"];
  return section(
      "Over time",
      charts.length > 0 && el("div", {class: "charts"}, charts),
      table(
          ["#From", "#To", "Verdict"], phases,
          (phase) => [duration(phase.from_s), duration(phase.to_s), phase.summary]),
      table(
          ["Each step", ...names.map((name) => `#${name}`)], training?.by_rank,
          (rank) => [`rank ${rank.rank}`, ...names.map((name) => milliseconds(rank.step_ms[name]))]),
  );
}

function metricsPart({metrics, run}) {
  if (curves.metrics.length === 0) return null;
  const find = (name) => curves.metrics.find((curve) => curve.name === name);
  const usual = ["loss", "lr", "grad_norm"].map(find).filter(Boolean);
  const evaluation = find("loss") && find("eval_loss");
  const ordered = [...usual, ...curves.metrics.filter((curve) => !usual.includes(curve) && curve !== evaluation)];
  const groups =
      ordered.map((curve) => (curve.name === "loss" && evaluation ? [curve, {...evaluation, asDots: true}] : [curve]));
  const filter = el("input", {type: "search", placeholder: "Filter", "aria-label": "Filter the metrics"});
  const isLog = el("input", {type: "checkbox"});
  const charts = el("div", {class: "charts"});
  const show = () => {
    const wanted =
        groups.filter((group) => group.some((curve) => curve.name.toLowerCase().includes(filter.value.toLowerCase())));
    const titleOf = (group) => group.map(({name}) => `${name}: ${number(metrics[name].last)}`).join(", ");
    for (const drawn of charts.querySelectorAll(".js-plotly-plot")) Plotly.purge(drawn);
    charts.replaceChildren(...wanted.map(
        (group) => chart(
            titleOf(group), group,
            {xTitle: run.settings?.step_unit === "epoch" ? "epoch" : "step", isLog: isLog.checked})));
  };
  filter.oninput = isLog.oninput = show;
  show();
  const hint = el("span", {class: "faint"}, "Drag to zoom; double-click to go back.");
  return section("Metrics", el("div", {class: "tools"}, filter, el("label", {}, isLog, " log axis"), hint), charts);
}

function memoryPart({memory}) {
  if (!memory || memory.peak_rss_mib === null) return null;
  return section(
      "Memory",
      figures([
        ["peak RSS", mebibytes(memory.peak_rss_mib)],
        ["peak PSS", mebibytes(memory.peak_pss_mib)],
        memory.limit_mib && ["limit", mebibytes(memory.limit_mib)],
        memory.growing && [`growth of ${memory.growing} an hour`, mebibytes(memory.growth_mib_per_hour)],
        memory.full_in_s && ["until it is full", duration(memory.full_in_s)],
      ]),
      overTime("MiB", curves.memory),
      table(
          ["Process", "#Rank", "#Count", "#Peak"], memory.processes,
          (each) => [each.name, each.rank ?? "-", each.processes, mebibytes(each.peak_mib)]),
      table(
          ["Region", "#RAM change", "#RAM peak", "#VRAM change"], memory.regions,
          (each) => [each.name, ...[each.ram_delta_mib, each.ram_peak_mib, each.vram_delta_mib].map(mebibytes)]),
  );
}

function devicesPart({gpus, kernels, models}) {
  const reasons = (gpu) => Object.entries(gpu.idle_for ?? {})
                               .filter((each) => each[1] >= 0.01)
                               .map(([why, share]) => `${why} ${percent(share)}`)
                               .join(", ");
  return [
    section(
        "GPUs",
        table(
            ["GPU", "#Rank", "#Busy", "Idle for", "#Peak VRAM", "#Watts"], gpus,
            (gpu) =>
                [`${gpu.index} ${gpu.name ?? ""}`, gpu.rank ?? "-", percent(gpu.busy_share), reasons(gpu) || "unknown",
                    mebibytes(gpu.peak_vram_mib), number(gpu.power_w)]),
        overTime("% busy", curves.gpus),
        ),
    section(
        "Kernels",
        table(
            ["Name", "Inside", "#Count", "#Time", "#Share"], kernels,
            (each) =>
                [each.name.slice(0, 200), each.inside ?? "", number(each.count), milliseconds(each.total_ms),
                 percent(each.share)])),
    section(
        "Models",
        table(
            ["Model", "#Runs", "#p50", "#p99", "Providers"], models,
            (each) =>
                [each.name, number(each.runs), milliseconds(each.p50_ms), milliseconds(each.p99_ms),
                 (each.providers ?? [])
                     .map((provider) => `${provider.name} ${percent(provider.time_share)}`)
                     .join(", ")])),
  ];
}

function costPart({cost}) {
  if (!cost)
    return section(
        "Cost", el("p", {class: "faint"}, "Unknown: the run has no price or no times. Give one with --price."));
  return section(
      "Cost",
      figures([
        ["an hour", dollars(cost.usd_per_hour)],
        ["spent", dollars(cost.spent_usd)],
        ["wasted", dollars(cost.wasted_usd)],
        ["by the last step", dollars(cost.projected_usd)],
        cost.usd_per_million_tokens && ["a million tokens", dollars(cost.usd_per_million_tokens)],
      ]),
  );
}

function runPart({run, messages, quality}) {
  const pairs = (object) => Object.entries(object ?? {}).map((pair) => pair.join(" ")).join(", ");
  return [
    section(
        "Messages",
        table(
            ["#Time", "Level", "Text"], messages?.slice(-50),
            (each) => [duration(each.time_s), each.level, each.text])),
    section(
        "Run",
        facts([
          ["Command", el("code", {}, (run.command ?? []).join(" "))],
          ["Commit", run.git_commit],
          ["Versions", pairs(run.versions)],
          ["Settings", pairs(run.settings)],
          ...(quality.unseen ?? []).map((text) => ["Not seen", text]),
        ]),
        ),
  ];
}

const parts = [verdictPart, fixesPart, stagesPart, timePart, metricsPart, memoryPart, devicesPart, costPart, runPart];
document.querySelector("main").replaceWith(el("main", {}, parts.map((part) => part(report))));
