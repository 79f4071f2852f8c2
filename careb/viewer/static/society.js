// The society in one round, and its measures over all of them.

const choose = (wanted, choices) => (choices.includes(wanted) ? wanted : choices[0]);

const LINK_NOTES = {
  neighbours: "Lines join neighbours. ",
  ties: "A line is solid if either holds the other close, and dashed if either is hostile. ",
  events: "Lines join those who dealt with each other this round. ",
};

async function networkCard(run, round, route) {
  const offered = colourings(run, round);
  const colouring = choose(route.colour, [...offered.keys()]);
  const kinds = [run.neighbours.length > 0 && "neighbours", run.ties.length > 0 && "ties", "events"].filter(Boolean);
  const kind = choose(route.links, kinds);
  const links = kind === "neighbours" ? run.neighbours.filter(([, , first, last]) => first <= round && round <= last).map(([from, to]) => ({ from, to, strength: 0.6 }))
    : kind === "ties" ? tieLinks(run, round) : eventLinks(run, (await run.round(round)).events);
  return card("Network",
    [offered.size > 1 && toggle("colour", [...offered.keys()], colouring), kinds.length > 1 && toggle("links", kinds, kind)],
    networkPicture(run, round, offered.get(colouring), links, kind === "ties" ? "var(--good)" : "var(--soft)"),
    note(LINK_NOTES[kind], Boolean(hasNumberedCommunities(run)) && present(run, round).length <= LABELS_UP_TO && "Numbers are this round's communities. ",
      Boolean(offered.get(colouring).scale) && "Colours have one scale for the whole run. ", "Choose an agent to read its mind."));
}

const INSTRUCTIONS_SHOWN = 320;

/** What the world is about, in its own words to its agents, and how this run's settings depart from the defaults. */
function worldCard(run, round) {
  const text = run.instructions.findLast(([from]) => from <= round)?.[1] ?? "";
  const { all, changed, defaultsKnown } = run.settings.findLast(({ from }) => from <= round);
  const told = () => h("p.instructions", { dir: "auto" }, text);
  const usually = run.command.release ? "today's default" : "default";
  const change = ([name, value, usual], i) => [i ? " · " : "", `${name}\u00a0`, h("b", null, value), usual !== null && h("span.note", null, ` (${usually}\u00a0${usual})`)];
  return card("The world", h("span.note", null, text ? "as its agents are told" : "This run's file holds no instructions"),
    text.length > INSTRUCTIONS_SHOWN ? fold(h("span.opening", { dir: "auto" }, short(text, INSTRUCTIONS_SHOWN / 2).replace(/\s+\S{0,20}$/, " …")), told) : text && told(),
    changed.length > 0 ? h("p", null, h("span.note", null, "Its scenario sets: "), changed.map(change))
      : defaultsKnown && note(`Each setting is at ${run.command.release ? usually : "its default"}.`),
    // Without the instructions, only the settings can tell the topic.
    Object.keys(all).length > 0 && fold(plural(Object.keys(all).length, "setting"), () => h("div.settings", null, fields(all)), !text && Object.keys(all).length <= 10));
}

async function societyView({ run, round, route }) {
  const linked = run.agents.length > 2 && (run.ties.length > 0 || run.neighbours.length > 0 || run.hasDealings);
  const network = linked && (await networkCard(run, round, route));
  const matrix = run.ties.length > 0 && closenessCard(run, round, route);
  const timeline = run.timeline && timelineCard(run, round, Boolean(network) === Boolean(matrix));
  const more = Object.keys(run.moreCharts).length;
  const overTime = Object.keys(run.charts).length + more > 0 && card("Over time", h("span.note", null, "Choose a point to go to its round"),
    chartGrid(run, run.charts, round), markLegend(run.marks),
    more > 0 && fold(`${more} more`, () => chartGrid(run, run.moreCharts, round)));
  const cards = (network && matrix ? [network, matrix, timeline, overTime] : [timeline, network, matrix, overTime]).filter(Boolean);
  return [
    notices(run, round, true),
    worldCard(run, round),
    network || matrix ? [h("div.two", null, cards.slice(0, 2)), cards.slice(2)] : cards,
    !network && !hasWords(run.timeline) && card("Agents", h("span.note", null, "Choose one to read its mind"), nameList(run, namesIn(run, round), round)),
    askedCard(run),
    linked && Object.keys(run.network).length > 0 && card("Structure of the network", null,
      Object.keys(run.priors).length > 0 && [chartGrid(run, run.priors, round),
        note("These are the MASS priors for the agents' state, which chance alone also moves. ", h("code", null, "careb analyze"), " tests them.")],
      fold("Graph-level metrics", () => chartGrid(run, run.network, round))),
    card(run.status === "complete" ? "The whole run" : "The run so far", null, fold(plural(run.metrics.length, "metric"), () =>
      table(["metric", "value", "meaning"], run.metrics.map(([name, value, meaning]) => [name, number(value), meaning]), [1]))),
    run.neverRecorded.length > 0 && note(`The world's display names what this run never recorded: ${run.neverRecorded.join(", ")}.`),
  ];
}
