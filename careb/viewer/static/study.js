// A study: its contrasts, propositions and failures, each leading down to the runs behind it.

function contrastsCard(study) {
  const groups = grouped(study.contrasts, ({ metric }) => metric).map((alike) => {
    const reach = Math.max(...alike.flatMap((row) => [row.low, row.high, row.mean].map(Math.abs)));
    const rows = alike.map((row) => [link({ view: "contrast", arm: row.arm, metric: row.metric }, row.arm),
      interval(row, reach, isClear(study, row)), number(row.control), number(row.mean, true), span(row), pairCount(row), pValue(row.p_holm),
      [verdictOf(study, row.verdict), reasonOf(row), row.failed_calls + row.fallbacks > 0 && h("div.note", null, `${row.failed_calls} failed, ${row.fallbacks} fallback`)]]);
    return { heading: metricHeading(study, alike[0].metric), rows };
  });
  return card("Contrasts", h("span.note", null, `Against ${study.baseline}, unless another arm is named`),
    findings(["arm", "", "control's mean", "difference", "95% interval", "pairs", "Holm p", "verdict"], groups, [2, 3, 4, 5, 6]),
    verdictGlossary(study, study.contrasts), note(study.card && "These tests take no part in the audit's verdict. ", study.contrastNotes.join(" "), " Choose an arm to see its pairs and their runs."));
}

function strataCard(study, factor, all) {
  const groups = grouped(all, ({ metric }) => metric).map((alike) => ({ heading: metricHeading(study, alike[0].metric),
    rows: alike.map((row) => [row.arm, row[factor], number(row.control), span(row), pairCount(row), row.reason ? [toned("withheld"), reasonOf(row)] : pValue(row.p), h("b", null, number(row.mean, true))]) }));
  return card(`By ${factor}`, null, findings(["arm", factor, "control's mean", "95% interval", "pairs", "p", "difference"], groups, [2, 3, 4, 5, 6]),
    note("Not corrected for multiple tests."));
}

function propositionsCard(study, route) {
  const arms = study.arms.map(({ arm }) => arm);
  const arm = arms.includes(route.arm) ? route.arm : arms[0];
  const tests = study.propositions.filter((row) => row.arm === arm);
  const groups = grouped(tests, ({ proposition }) => proposition).map((alike) => ({
    heading: [h("b", null, alike[0].proposition), " ", verdictOf(study, alike[0].verdict), reasonOf(alike[0])],
    rows: alike.map((row) => [link({ view: "runs", arm, metric: row.metric }, row.decides ? row.test : `(${row.test})`),
      ...sideBySide(row.observed, row.null), span(row), row.published && h("span.note", null, withMinus(row.published))]),
  }));
  const sources = [...new Set(tests.map(({ source }) => source).filter(Boolean))];
  return card("Propositions", picker("arm", arms, arm),
    plainFindings(["test", "observed", "null", "excess, 95%", "published"], groups, [1, 2, 3]),
    note("The null is what chance would give, and the excess is the observed less the null. Tests in brackets do not decide. ", study.claims.propositions,
      sources.length > 0 && ` Published: ${sources.join("; ")}.`));
}

function armsCard(study) {
  const counts = ["runs", "failed_runs", "unfinished_runs", "stuck_runs", "calls", "failed_calls", "fallbacks"];
  const rows = study.arms.map((arm) => [link({ view: "runs", arm: arm.arm }, arm.arm), ...counts.map((key) => number(arm[key])),
    [arm.withheld && toned("withheld"), ` ${percent(arm.failure_rate)}`]]);
  return card("Runs and failures", null,
    plainFindings(["arm", ...counts.map((key) => key.replace("_", " ")), "failure rate"], [{ rows }], [1, 2, 3, 4, 5, 6, 7, 8]),
    note(`The rate is that of the worst step, or of the runs that failed or are stuck if that is higher. Above ${percent(study.maxFailureRate)}, the verdicts that rest on it are withheld.`),
    study.repliesLine && note(study.repliesLine));
}

function studyView({ index, route }) {
  const { study, title } = index;
  return [
    h("div", null, h("h1", null, title, " ", study.status === "complete" && toned("complete")), note(study.caption),
      study.changes.length > 0 && note(`Since it was registered: ${study.changes.join("; ")}. The verdicts allow for that; the p-values do not.`),
      study.noModel && note("No language model took part, so this is not evidence about language models.")),
    studyBanners(index),
    fewSeeds(study),
    study.card && auditCards(study),
    curveCards(study),
    study.contrasts.length > 0 && contrastsCard(study),
    study.reference && referenceCards(study),
    Object.entries(study.strata).map(([factor, rows]) => strataCard(study, factor, rows)),
    study.tables.filter(({ title: name }) => name === "Consistency").map(plainTable),
    study.tables.filter(({ name }) => name === "codes by arm").map(plainTable),
    study.propositions.length > 0 && propositionsCard(study, route),
    armsCard(study),
    study.tables.filter(({ title: name }) => name === "Failed answers").map(plainTable),
  ];
}
