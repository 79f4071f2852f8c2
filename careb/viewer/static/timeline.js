// One measure for every agent over all rounds, as a world's display asks: lines for numbers, and cells for words.

const TIMELINES_UP_TO = 300;

function timelineCells(run, round) {
  const { name, rounds } = run.timeline;
  const every = Math.ceil(rounds.length / (isNarrow() ? 10 : 15));
  const marks = (at) => run.marks.filter((mark) => mark.round === at);
  const numbers = rounds.map((_, i) => h("span.tick", { class: i + 1 === round && "now", title: marks(i + 1).map(({ text }) => text).join(" "),
    style: marks(i + 1).length > 0 && `border-color:${MARK_COLOURS[marks(i + 1)[0].kind]}` }, i % every === 0 && i + 1));
  const row = (agent, i) => [run.who(agent, round), rounds.map((values, at) => (values[i] === null ? h("span")
    : h("a.cell", { href: run.href("agent", { agent, round: at + 1 }), tabindex: -1, class: at + 1 === round && "now",
      style: `background:${run.deal(name, values[i])};color:${inkOn(run.deal(name, values[i]))}`, title: `${agent}, round ${at + 1}: ${values[i]}` },
    rounds.length <= 12 && !isNarrow() && String(values[i]))))];
  return h("div.cells", { role: "group", "aria-label": `${name} by round`, class: run.agents.length > 6 && "dense",
    style: `grid-template-columns:fit-content(40%) repeat(${rounds.length},minmax(0,1fr));column-gap:${rounds.length > 40 ? 0 : 2}px` },
  h("span.note", null, "round"), numbers, run.agents.map(row));
}

function timelineLines(run, round, size) {
  const { name, rounds, start } = run.timeline;
  const grid = start ? [start, ...rounds] : rounds;
  const { colour } = colourScale(grid.flat());
  const every = Math.ceil(run.agents.length / TIMELINES_UP_TO);
  const lines = range(run.agents.length).filter((i) => i % every === 0).map((i) => {
    const values = grid.map((row) => row[i]).map((value) => (value === null ? null : Number(value)));
    return { values, name: run.agents[i], first: values.find((value) => value !== null) };
  }).filter(({ first }) => first !== undefined);
  const few = lines.length <= 6;
  // A few lines step a little aside, so that none hides another with the same values.
  const painted = lines.map((line, i) => ({ ...line, thin: !few, nudge: few && 1.4 * (i - (lines.length - 1) / 2),
    colour: few ? run.deal("line", line.name) : `color-mix(in oklab, ${colour(line.first)} 80%, var(--soft))` }));
  const now = rounds[round - 1].filter((value) => value !== null).map(Number).sort((a, b) => a - b);
  return [
    lineChart(name, painted, round, { from: start ? 0 : 1, size, marks: run.marks, caption: now.length ? `${number(now[0])} to ${number(now.at(-1))}` : "" }),
    few ? legend(painted.map((line) => [line.colour, line.name]), dash)
      : note(every > 1 ? `A line for one agent in ${every}` : "A line for each agent", ", coloured by where it began.",
        lines.some(({ values }) => values.some((_, i) => standsAlone(values, i))) && " A dot is a single round."),
  ];
}

/** `wide` says that it has the page's whole width. */
function timelineCard(run, round, wide) {
  const { name, rounds } = run.timeline;
  const size = isNarrow() ? [320, 200] : wide ? [1000, 220] : [500, 380];
  const titled = (...body) => card(`Everyone's ${name.replaceAll("_", " ")}`, null, body);
  if (!hasWords(run.timeline)) return titled(timelineLines(run, round, size));
  const words = sortedLabels(rounds.flat());
  const key = colourKey(words.map((word) => [run.deal(name, word), word]));
  if (run.agents.length <= LABELS_UP_TO) return titled(timelineCells(run, round), key,
    rounds.some((values) => values.includes(null)) && note("A gap is a round in which none was recorded."));
  const counts = words.slice(0, TIMELINES_UP_TO).map((word) =>
    ({ name: word, colour: run.deal(name, word), values: rounds.map((values) => values.filter((value) => value !== null && String(value) === word).length) }));
  return titled(lineChart(`agents by ${name}`, counts, round, { size, marks: run.marks, caption: counts.length > 4 ? "" : undefined }), key);
}
