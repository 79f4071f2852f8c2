// The society in one round, and its measures over all of them.

const choose = (wanted, choices) => (choices.includes(wanted) ? wanted : choices[0]);

async function societyView({ run, round, route }) {
  const colourings = [run.families.length > 0 && "family", run.community && "community", run.state && "state"].filter(Boolean);
  const colouring = choose(route.colour, colourings.length ? colourings : ["family"]);
  const kinds = run.ties.length ? ["ties", "events"] : ["events"];
  const kind = choose(route.links, kinds);
  const links = kind === "ties" ? tieLinks(run, round) : eventLinks(run, (await run.round(round)).events);
  const numbered = run.community && run.agents.length <= LABELS_UP_TO;
  const network = card("Network",
    [colourings.length > 1 && toggle("colour", colourings, colouring), kinds.length > 1 && toggle("links", kinds, kind)],
    networkPicture(run, round, colouring, links),
    note(kind === "ties" ? "Solid lines join the close, dashed lines the hostile. " : "Lines join those who dealt with each other this round. ",
      numbered && "Numbers are this round's communities. ", "Choose an agent to read its mind."));
  const matrix = run.ties.length > 0 && card("Closeness", null,
    matrixPicture(run, round),
    legend(["1 enemy", "2", "3 neutral", "4", "5 core partner"].map((text, i) => [LEVELS[i], text])),
    note("How each row feels about each column. ", run.agents.length <= LABELS_UP_TO && "A dot marks a change in this round. ",
      "Choose a cell to see why."));
  const more = Object.keys(run.moreCharts).length;
  const overTime = card("Over time", h("span.note", null, "Choose a point to go to its round"),
    chartGrid(run.charts, round),
    more > 0 && fold(`${more} more`, () => chartGrid(run.moreCharts, round)));
  return [
    h("div.two", null, network, matrix || overTime),
    matrix && overTime,
    Object.keys(run.network).length > 0 && card("The MASS priors", null,
      chartGrid(run.priors, round),
      fold("Graph-level metrics", () => chartGrid(run.network, round))),
    card("The whole run", null, fold(plural(run.metrics.length, "metric"), () =>
      table(["metric", "value", "meaning"], run.metrics.map(([name, value, meaning]) => [name, number(value), meaning]), [1]))),
  ];
}
