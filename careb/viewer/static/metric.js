// A study's metric in the runs that it leads to: its meaning, its course, and where these runs lie among the rest.

const SIDES = ["var(--good)", "var(--bad)"];
const sentence = (text) => (text ? `${text[0].toUpperCase()}${text.slice(1)}${/[.!?]$/.test(text) ? "" : "."}` : "");
const meaningOf = (study, metric) => own(study.meanings, metric) ?? "";
const seriesOf = (run) => ({ ...run.network, ...run.priors, ...run.moreCharts, ...run.charts });

/** One chart of a measure in one run or two. */
const sideChart = (name, runs, round) =>
  lineChart(name, runs.map((run, i) => ({ values: own(seriesOf(run), name) ?? range(run.rounds).map(() => null), colour: SIDES[i], dashed: i > 0 })), round,
    { marks: runs.flatMap((run) => run.marks ?? []), meaning: own(runs[0].meanings, name) });

/** A row of dots for each arm, one for each run. */
function runDots(entries, metric, chosen) {
  const known = entries.filter((entry) => typeof entry.values[metric] === "number");
  if (!known.length) return note("No run has a value.");
  const values = known.map((entry) => entry.values[metric]).sort((a, b) => a - b);
  const [low, high] = [values[0], values.at(-1)];
  const left = (entry) => `left:${high > low ? (100 * (entry.values[metric] - low)) / (high - low) : 50}%`;
  const spot = (entry) => {
    const side = chosen.indexOf(entry.id);
    const title = `${entry.label}: ${number(entry.values[metric])}`;
    return h(side < 0 ? "a.spot" : "a.spot.chosen", { title, "aria-label": title, tabindex: -1, style: `${left(entry)};background:${SIDES[side] ?? GREY}`,
      href: !entry.absent && here({ view: "society", run: entry.id, metric }, false) });
  };
  return h("figure.chart", null, h("figcaption", null, `${metric} in each run`),
    h("div.dots", { role: "group", "aria-label": `${metric} in each run` },
      grouped(known, ({ arm }) => arm).map((arm) => [h("span", null, arm[0].arm), h("div.lane", null, arm.map(spot))]),
      h("span"), h("div.ends", null, sideBySide(low, high).map((end) => h("span", null, end)))));
}

/** The measure by round that a study's metric sums up, if all these runs have one. */
const courseOf = (metric, runs) =>
  [metric, metric?.replace(/^(final|mean|society)_/, "")].find((one) => runs.every((run) => Object.hasOwn(seriesOf(run), one)));

function metricCard({ index: { study, runs: entries }, route: { metric }, round }, runs) {
  if (!study || !metric || !Object.hasOwn(entries[0].values, metric)) return null;
  const mine = runs.map((run) => entries.find(({ id }) => id === run.id));
  const arms = new Set([study.baseline, ...mine.map(({ arm }) => arm)]);
  const [name, format] = [courseOf(metric, runs), sameDigits(...mine.map(({ values }) => values[metric]))];
  const made = card(metric, [h("span.note", null, "whole run"), mine.map((entry, i) => h("b.value", null, dash(SIDES[i]), format(entry.values[metric])))],
    note(sentence(meaningOf(study, metric)), !name && " It is one number for the whole run, so it has no course over the rounds."),
    h("div.charts.wide", null, name && sideChart(name, runs, round),
      runDots(entries.filter(({ arm }) => study.arms.length <= 6 || arms.has(arm)), metric, runs.map(({ id }) => id))));
  made.id = "metric";
  return made;
}
