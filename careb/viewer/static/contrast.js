// One contrast, pair by pair, and the list of runs.

function contrastView({ index, route }) {
  const { study, runs } = index;
  const row = study.contrasts.find(({ arm, metric }) => arm === route.arm && metric === route.metric);
  if (!row) throw new Error("This study has no such contrast.");
  const { metric } = row;
  const weights = Object.entries(study.weights[row.arm]).sort(([, a], [, b]) => a - b);
  const couples = study.couples[row.arm];
  // A time to an event that never came counts as the cut-off, as it does in the mean.
  const valueOf = (run) => (row.cut_off_at === null || run.status !== "complete" ? run.values[metric] : Math.min(run.values[metric] ?? Infinity, row.cut_off_at));
  const pairs = grouped(runs, ({ pair }) => pair).map((members) => {
    const byArm = new Map(members.map((run) => [run.arm, run]));
    const values = weights.map(([arm]) => valueOf(byArm.get(arm)));
    return { pair: members[0].pair, byArm, values, mean: values.includes(null) ? null : values.reduce((sum, value, i) => sum + value * weights[i][1], 0) };
  });
  const reach = Math.max(...pairs.map(({ mean }) => Math.abs(mean)), Math.abs(row.low), Math.abs(row.high));
  const sideBySide = (byArm) => couples.map(([control, treatment, shared]) => {
    const [a, b] = [byArm.get(control), byArm.get(treatment)];
    return h("div", null, a.absent || b.absent ? h("span.note", null, a.absent || b.absent)
      : link({ view: "compare", run: a.id, beside: b.id, metric }, couples.length > 1 ? `side by side, at ${shared}` : "side by side"));
  });
  const partnerIn = (byArm, arm) => byArm.get(couples.find((couple) => couple.slice(0, 2).includes(arm))?.slice(0, 2).find((other) => other !== arm));
  const rows = pairs.map(({ pair, byArm, values, mean }) => [pair,
    ...weights.map(([arm], i) => runLink(byArm.get(arm), number(values[i]), { metric, beside: partnerIn(byArm, arm)?.absent ? null : partnerIn(byArm, arm)?.id })),
    number(mean, true), interval({ mean, low: null }, reach, false), sideBySide(byArm)]);
  const total = [h("b", null, "mean"), ...weights.map(() => null), h("b", null, number(row.mean, true)), interval(row, reach, isClear(study, row)), span(row)];
  return [
    h("div", null, h("h1", null, row.arm, " ", verdictOf(study, row.verdict)), row.reason && note(row.reason), h("p", null, metricHeading(study, metric))),
    studyBanners(index),
    fewSeeds(study),
    card("Pair by pair", h("span.note", null, `Control's mean ${number(row.control)} · Holm p ${pValue(row.p_holm)}`),
      findings(["pair", ...weights.map(([arm]) => arm), "difference", "", ""], [{ rows: [total, ...rows] }], range(weights.length + 1).map((i) => i + 1)),
      verdictGlossary(study, [row]), study.claims.contrasts && note(study.claims.contrasts)),
  ];
}

function runStatus(study, run) {
  if (run.absent === "file missing" || run.absent === "not started") return toned(run.absent);
  const status = run.status === "paused" ? (study.progress.running && !run.begun ? "running" : "unfinished") : run.status;
  return [toned(status), (run.absent || run.message) && h("div.note", null, run.absent || run.message)];
}

function runsView({ index, route }) {
  const { study, runs, title } = index;
  if (!study) {
    return card(`Runs in ${title}`, null, table([], runs.map((run) => [runLink(run, run.label), h("span.note", null, run.absent),
      run.parent && link({ view: "compare", run: run.id, beside: run.parent }, `beside its parent, ${run.parent}`)])));
  }
  const wanted = route.metric ? [route.metric, `${route.metric}_null`] : study.metrics;
  const metrics = wanted.filter((name) => Object.hasOwn(runs[0].values, name));
  const arms = study.arms.map(({ arm }) => arm);
  if (route.arm && !arms.includes(route.arm)) throw new Error("This study has no such arm.");
  const rows = runs.filter((run) => !route.arm || run.arm === route.arm).map((run) => [runLink(run, run.label, { metric: route.metric }),
    ...metrics.map((name) => number(run.values[name])), number(run.calls.failed ?? 0), number(run.calls.fallback ?? 0), runStatus(study, run)]);
  return [studyBanners(index), card("Runs", picker("arm", ["", ...arms], route.arm ?? "", ["every arm", ...arms]),
    paged(rows, (some) => findings(["run", ...metrics, "failed calls", "fallbacks", "status"], [{ rows: some }], range(metrics.length + 2).map((i) => i + 1))),
    glossary(Object.fromEntries(metrics.map((name) => [name, sentence(meaningOf(study, name))]).filter(([, text]) => text))))];
}
