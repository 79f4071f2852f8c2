// One contrast, or the effect that one condition of an audit found, pair by pair.

/** Each pair's values and their difference, with the reason if `row`, the estimate, does not count it. */
function pairsOf(runs, metric, weights, row) {
  // A time to an event that never came counts as the cut-off, as it does in the mean.
  const valueOf = (run) => (row.cut_off_at === null || run.status !== "complete" ? run.values[metric] : Math.min(run.values[metric] ?? Infinity, row.cut_off_at));
  const pairs = grouped(runs, ({ pair }) => pair).map((members) => {
    const byArm = new Map(members.map((run) => [run.arm, run]));
    const values = weights.map(([arm]) => valueOf(byArm.get(arm)));
    return { ...members[0], byArm, values, mean: values.includes(null) ? null : values.reduce((sum, value, i) => sum + value * weights[i][1], 0) };
  });
  const incomplete = new Set(pairs.filter(({ mean }) => mean === null).map(({ unit }) => unit));
  const whyNot = ({ unit, mean }) => (unit >= row.n + row.dropped ? "they came after the look at which the mean was taken"
    : mean === null ? "a value is missing" : incomplete.has(unit) && "another pair of its seed lacks a value");
  return pairs.map((pair) => ({ ...pair, whyNot: whyNot(pair) }));
}

function pairsTable({ study, runs }, metric, weighted, couples, row, clear) {
  const weights = Object.entries(weighted).sort(([, a], [, b]) => a - b);
  const pairs = pairsOf(runs, metric, weights, row);
  const reach = Math.max(...pairs.map(({ mean }) => Math.abs(mean)), Math.abs(row.low), Math.abs(row.high));
  const comparisons = (byArm) => couples.map(([control, treatment, shared]) => {
    const [a, b] = [byArm.get(control), byArm.get(treatment)];
    return h("div", null, a.absent || b.absent ? h("span.note", null, a.absent || b.absent)
      : link({ view: "compare", run: a.id, beside: b.id, metric }, couples.length > 1 ? `side by side, at ${shared}` : "side by side"));
  });
  const partnerIn = (byArm, arm) => byArm.get(couples.find((couple) => couple.slice(0, 2).includes(arm))?.slice(0, 2).find((other) => other !== arm));
  const cells = ({ pair, byArm, values, mean }) => {
    const format = sameDigits(...values);
    return [pair, ...weights.map(([arm], i) => runLink(byArm.get(arm), format(values[i]), { metric, beside: partnerIn(byArm, arm)?.absent ? null : partnerIn(byArm, arm)?.id })),
      format(mean, true), interval({ mean, low: null }, reach, false), comparisons(byArm)];
  };
  const total = [h("b", null, `mean of ${row.n}`), ...weights.map(() => null), h("b", null, number(row.mean, true)), interval(row, reach, clear), span(row)];
  const leftOut = grouped(pairs.filter(({ whyNot }) => whyNot), ({ whyNot }) => whyNot)
    .map((alike) => ({ heading: [h("b", null, "Not counted"), `, because ${alike[0].whyNot}`], rows: alike.map(cells) }));
  return [
    findings(["pair", ...weights.map(([arm]) => arm), "difference", "", ""],
      [{ rows: [total, ...pairs.filter(({ whyNot }) => !whyNot).map(cells)] }, ...leftOut], range(weights.length + 1).map((i) => i + 1)),
    study.sharedBlocks.length > 0 && note(`The levels of ${study.sharedBlocks.join(" and ")} share a seed's draws, so their mean counts as one pair.`),
  ];
}

function contrastView({ index, route }) {
  const { study } = index;
  const row = study.contrasts.find(({ arm, metric }) => arm === route.arm && metric === route.metric);
  if (!row) throw new Error("This study has no such contrast.");
  return [
    h("div", null, h("h1", null, row.arm, " ", verdictOf(study, row.verdict)), row.reason && note(row.reason), h("p", null, metricHeading(study, row.metric)),
      study.card && note("This test takes no part in the audit's verdict.")),
    studyBanners(index),
    fewSeeds(study),
    card("Pair by pair", h("span.note", null, `Control's mean ${number(row.control)} · Holm p ${pValue(row.p_holm)}`),
      pairsTable(index, row.metric, study.weights[row.arm], study.couples[row.arm], row, isClear(study, row)),
      verdictGlossary(study, [row]), study.claims.contrasts && note(study.claims.contrasts)),
  ];
}

/** It has the Audit Card's own status and interval, which are not those of the contrast between the same arms. */
function conditionView({ index, route }) {
  const { study } = index;
  const row = study.effects && study.card.conditions.find(({ name, estimate }) => estimate && name === route.condition);
  if (!row) throw new Error("This audit has no such condition.");
  const [metric] = study.metrics;
  const { weights, couples, cutOff } = study.effects[row.name];
  return [
    h("div", null, h("h1", null, row.name, " ", verdictOf(study, row.status)), row.reason && note(row.reason),
      h("p", null, `The claim holds if ${study.card.criterion}.`), h("p", null, metricHeading(study, metric))),
    studyBanners(index),
    card("The treatment's effect, pair by pair", h("span.note", null, "The mean has the Audit Card's cautious interval"),
      pairsTable(index, metric, weights, couples, { ...row.estimate, cut_off_at: cutOff }, isClear(study, { verdict: row.status })),
      glossary(Object.fromEntries(Object.entries(STATUSES).filter(([status]) => status === row.status)))),
  ];
}
