// Agents beside people: a validation's page, and the card that a study with a reference shares with it.

/** Rows of free play, by metric. `label` names a row, under the heading `kind`. */
function playTable(all, kind, label, study) {
  // To differ from people is no success, so it does not get the colour of a finding.
  const toneOf = (word) => (["higher", "lower"].includes(word) ? "bad" : TONES[word]);
  const verdict = (word) => (study && provisional(study) ? verdictOf(study, word) : tag(word, toneOf(word)));
  const groups = grouped(all, ({ metric }) => metric).map((alike) => {
    const reach = Math.max(...alike.flatMap((row) => [row.low, row.high, row.difference].map(Math.abs)));
    const rows = alike.map((row) => [label(row), interval({ ...row, mean: row.difference }, reach, TONES[row.verdict] === "good", toneOf(row.verdict)),
      ...sideBySide(row.people, row.agents), number(row.difference, true), span(row), `${row.games} / ${row.runs}`, [verdict(row.verdict), reasonOf(row)]]);
    return { heading: h("b", null, alike[0].metric), rows };
  });
  return findings([kind, "", "people", "agents", "difference", "95% interval", "games / runs", "agents are"], groups, [2, 3, 4, 5, 6]);
}

function playCard({ play }, { header, rows, right, title, note: remark }) {
  const each = (some) => playTable(some, "design", (row) => row.design);
  const counted = rows.length < play.length;
  return card(title, null, counted ? [plainFindings(header, [{ rows }], right), fold("Each design", () => paged(play, each))] : each(play), note(remark));
}

function courseCard({ course, seeds }, route) {
  const designs = [...new Set(course.map(({ design }) => design))];
  const chosen = designs.length > 4 && (designs.includes(route.design) ? route.design : designs[0]);
  const pointsOf = (one) => ["people", "agents"].flatMap((series) => one.rounds.map((x, i) => ({
    metric: one.measure, along: "round", arm: `${series}, round ${x}`, series, x, mean: one[series][i],
    low: series === "people" ? one.low[i] : null, high: series === "people" ? one.high[i] : null,
  })));
  const charts = grouped(course.filter(({ design }) => !chosen || design === chosen), ({ measure }) => measure)
    .map((alike) => alike.map((one) => curveChart(pointsOf(one), `in ${one.design}`, { scaledTo: alike.flatMap(pointsOf) })));
  const rows = charts[0].length > 1 ? charts : [charts];
  return card("Over the rounds", [legend([[curveColour(0), "people"], [curveColour(1), "agents"]]), chosen && picker("design", designs, chosen)],
    rows.map((row) => h("div.charts.wide", null, row)),
    note(`People's means have 95% intervals. The agents' are over ${plural(seeds, "run")}, and vary by chance too.`));
}

function validationView({ index, route }) {
  const ids = index.validations.map(({ id }) => id);
  const found = index.validations.find(({ id }) => id === route.validation) ?? index.validations[0];
  const choice = ids.length > 1 && h("div", null, picker("validation", ids, found.id));
  if (found.error) return [choice, banner("bad", found.id, found.error)];
  const [title, ...lines] = found.opening;
  return [
    choice,
    h("div", null, h("h1", null, title), lines.map((line) => note(line))),
    found.warning && banner("warn", "The moves do not give the stated results", found.warning),
    found.tables.map((one) => (one.name === "play" ? [playCard(found, one), found.course.length > 0 && courseCard(found, route)] : plainTable(one))),
    card("Methods", null, h("p", null, found.methods)),
  ];
}

function referenceCards(study) {
  const [play, ...others] = study.tables.filter(({ name }) => name === "people");
  const label = (row) => [link({ view: "runs", arm: row.arm, metric: row.metric }, [row.arm, ...row.block].join(", ")), " ", h("span.note", null, `in ${row.design}`)];
  return [card(play.title, null, study.reference.play.length > 0 && playTable(study.reference.play, "arm and design", label, study), note(study.referenceNote)),
    others.map(plainTable)];
}
