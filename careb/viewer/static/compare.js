// Two runs side by side: how they were set up, and what differs from the round where they first do.

const SHOWN_AT_FIRST = 8;

const differ = (a, b) => (typeof a === "number" && typeof b === "number" ? !isZero(a - b) : JSON.stringify(a ?? null) !== JSON.stringify(b ?? null));

/** The measures by round that either run has: those that a world charts first, and then the rest. */
function comparedSeries(both) {
  const first = [...new Set(both.flatMap((side) => Object.keys(side.charts)))];
  return [first, [...new Set(both.flatMap((side) => Object.keys(side.moreCharts)))].filter((name) => !first.includes(name))];
}

const valuesIn = (both, name, round) => both.map((side) => own(seriesOf(side), name)?.[round - 1] ?? null);

/** The first round in which the record or a charted measure differs, or -1. A digest leaves out what is worked out from thoughts. */
function firstDifference(both) {
  const names = comparedSeries(both).flat();
  return range(Math.min(...both.map(({ digests }) => digests.length))).findIndex((round) =>
    both[0].digests[round] !== both[1].digests[round] || names.some((name) => differ(...valuesIn(both, name, round))));
}

/** The other run, and the round in which the two first differ. */
async function partner(index, run, route) {
  const mine = index.runs.find(({ id }) => id === run.id);
  const others = index.runs.filter((other) => other !== mine && !other.absent);
  const likely = others.find(({ id }) => id === mine.fork?.parent) ?? others.find(({ fork }) => fork?.parent === run.id)
    ?? others.find(({ pair, status }) => pair === mine.pair && status !== "unreadable") ?? others[0];
  if (!route.beside && !likely) throw new Error("There is no other run here. Open two at once: careb view FORK PARENT");
  const other = await openListed(index, route.beside ?? likely.id);
  return { other, first: firstDifference([run, other]) };
}

/** What a fork's file says of its parent, given the run that it stands beside. */
function lineage(entry, other) {
  const { fork, label } = entry;
  if (!fork) return null;
  if (fork.parent === other.id) return note(`${label} was forked from ${other.label} at round ${fork.at}.`);
  return note(`${label} was forked at round ${fork.at}`, fork.known ? `, and not from ${other.label}. ` : ". ", parentLink(entry));
}

/** The first few rows, and the rest in a fold. */
const fewRows = (header, rows, right) => h("div.sides", null, table(header, rows.slice(0, SHOWN_AT_FIRST), right),
  rows.length > SHOWN_AT_FIRST && fold(`${number(rows.length - SHOWN_AT_FIRST)} more`, () => paged(rows.slice(SHOWN_AT_FIRST), (some) => table(header, some, right))));

/** Each setting that differs, with the round from which it does. */
function settingRows(setups) {
  const starts = [...new Set(setups.flatMap(({ stages }) => stages.map(({ from }) => from)))].sort((a, b) => a - b);
  const told = new Map();
  return starts.flatMap((start) => {
    const both = setups.map(({ stages }) => stages.findLast(({ from }) => from <= start).settings);
    return Object.keys({ ...both[0], ...both[1] }).flatMap((name) => {
      const values = both.map((settings) => own(settings, name) ?? (name.startsWith("module ") ? "on" : "not set"));
      const now = values[0] === values[1] ? undefined : JSON.stringify(values);
      if (told.get(name) === now) return [];
      told.set(name, now);
      return [[[name, start > 1 && h("span.note", null, ` from round ${start}`)], ...values]];
    });
  });
}

function setupCard(setups, names) {
  const rows = settingRows(setups);
  const changes = setups.flatMap((setup, i) => setup.changes.filter((change) => !setups[1 - i].changes.includes(change))
    .map((change) => h("p", null, h("b", null, "Only in ", names[i], ": "), change)));
  return card("How they were set up", null, rows.length > 0 && fewRows(["setting", ...names], rows), changes,
    !rows.length && !changes.length && note("Their seeds, settings and scheduled changes are the same."));
}

/** All that the world recorded or worked out, of the society and of each agent. The network's metrics are left out, since later rounds decide who is a hub. */
function differingMeasures(both, pieces, round, names, metric) {
  const charted = [...comparedSeries(both).flat(), courseOf(metric, both)].filter(Boolean);
  const sides = pieces.map(({ measures, derived }, i) => new Map(
    [[null, Object.fromEntries(charted.map((name) => [name, valuesIn(both, name, round)[i]]))], ...measures, ...derived]
      .flatMap(([agent, values]) => Object.entries(values).map(([name, value]) => [JSON.stringify([agent, name]), value]))));
  const rows = [...new Set(sides.flatMap((measures) => [...measures.keys()]))].flatMap((key) => {
    const [[agent, name], [a, b]] = [JSON.parse(key), sides.map((measures) => measures.get(key))];
    const format = typeof a === "number" && typeof b === "number" && sameDigits(a, b);
    return differ(a, b) ? [{ agent, name, cells: format ? [format(a), format(b), format(b - a, true)] : [show(a), show(b), ""] }] : [];
  });
  const header = ["", ...names, "right − left"];
  const who = (agent) => both.find((side) => side.index.has(agent)).who(agent, round);
  const byAgent = (alike) => fold(`${alike[0].name}, for ${plural(alike.length, "agent")}`, () =>
    fewRows(header, alike.map(({ agent, cells }) => [who(agent), ...cells]), [1, 2, 3]), alike[0] === rows[0]);
  const society = rows.filter(({ agent }) => agent === null);
  const ofAgents = grouped(rows.filter(({ agent }) => agent !== null), ({ name }) => name);
  return card(`Measures that differ in round ${round}`, null, !rows.length && note("None of the world's measures does."),
    society.length > 0 && [fewRows(header, society.map(({ name, cells }) => [name, ...cells]), [1, 2, 3]), ofAgents.length > 0 && note("A measure of agents is given as their mean.")],
    ofAgents.length <= 4 ? ofAgents.map(byAgent)
      : fold(`${ofAgents.length} measures, agent by agent`, () => h("div.within", null, ofAgents.map(byAgent)), !society.length));
}

function differingTies(both, round, names) {
  const levels = both.map((side) => side.closeness(round));
  const pairs = both.flatMap((side) => side.ties.filter(([when]) => when <= round).map(([, from, to]) => [side.agents[from], side.agents[to]]));
  const rows = grouped(pairs, (pair) => pair).flatMap(([[agent, other]]) => {
    if (!both.every((side) => side.index.has(agent) && side.index.has(other))) return [];
    const now = both.map((side, i) => levels[i](side.index.get(agent), side.index.get(other)));
    if (now[0] === now[1]) return [];
    return [[[both[0].who(agent, round), " → ", both[0].who(other, round)],
      ...both.map((side, i) => h("a", { href: side.href("pair", { agent, other, round }) }, level(now[i])))]];
  });
  return pairs.length > 0 && card(`Ties that differ after round ${round}`, null,
    rows.length ? [fewRows(["", ...names], rows), note("From 1, an enemy, to 5, a core partner. Choose a level to see how it came about.")] : note("None does."));
}

/** An event that happened twice is not the same as one that happened once, so each key counts its repeats. */
function eventKeys(events) {
  const alike = grouped(events, ({ actor, target, text, quote }) => [actor, target, text, quote]);
  return new Map(alike.flatMap((same) => same.map((event, i) => [event, JSON.stringify([event.actor, event.target, event.text, event.quote, i])])));
}

function eventCards(both, pieces, round, names) {
  const keys = pieces.map((piece) => piece && eventKeys(piece.events));
  return both.map((side, i) => {
    const open = h("a", { href: side.href("society", { round }) }, "Open");
    if (!pieces[i]) return card(names[i], open, note(`It has no round ${round}.`));
    const { events } = pieces[i];
    const theirs = new Set((keys[1 - i] ?? keys[i]).values());
    const isOwn = (event) => !theirs.has(keys[i].get(event));
    const start = pieces[1 - i] ? events.findIndex(isOwn) : 0;
    const list = (some) => paged(some, (page) => h("ol.events", null, page.map((event) => eventItem(side, round, event, isOwn(event)))));
    const same = start < 0 ? events : events.slice(0, start);
    return card(names[i], open, note(side.origin),
      same.length > 0 && fold(`${start < 0 ? "Its" : "Its first"} ${plural(same.length, "event")}, which both have`, () => list(same)),
      start < 0 ? note("Nothing here is missing from the other.") : list(events.slice(start)));
  });
}

/** Where they part. Agreeing so far is not being the same, if one has not got as far as it will. */
function parting(both, labels, first) {
  const unfinished = both.map((side, i) => side.status !== "complete" &&
    ` ${labels[i]} is unfinished, at ${side.rounds} of ${plural(side.planned, "round")}.`).filter(Boolean);
  const common = Math.min(...both.map(({ rounds }) => rounds));
  if (first === 0) return ["They differ from the start, in their people or their ties.", unfinished];
  if (first > 0) return ["They first differ in ", h("a", { href: here({ round: first }) }, `round ${first}`), ".", unfinished];
  if (unfinished.length) return [common ? `They agree up to round ${common}, and it is too early to say more.` : "There is no round to compare yet.", unfinished];
  const longer = both.findIndex(({ rounds }) => rounds > common);
  return longer < 0 ? "They are the same in every round." : `They agree up to round ${common}, and only ${labels[longer]} goes on.`;
}

async function compareView(context) {
  const { index, route, run, round, beside: other, first } = context;
  const both = [run, other];
  const entries = both.map((side) => index.runs.find(({ id }) => id === side.id));
  const labels = entries.map(({ label }) => label);
  const [setups, pieces] = await Promise.all([Promise.all(both.map(({ id }) => load("setup", id))),
    Promise.all(both.map((side) => (round <= side.rounds ? side.round(round) : null)))]);
  const [measures, more] = comparedSeries(both);
  const marks = both.flatMap((side, i) => side.marks.map((mark) => ({ ...mark, text: `${labels[i]}: ${mark.text}` })));
  const charts = (some) => h("div.charts", null, some.map((name) => sideChart(name, both, round)));
  const others = index.runs.filter(({ id, absent }) => id !== run.id && !absent);
  return [
    h("div.head", null, h("div", null, h("h1", null, "Side by side"), h("p", null, parting(both, labels, first)),
      entries.map((entry, i) => entries[1 - i].fork?.parent !== entry.id && lineage(entry, entries[1 - i]))),
      h("label.note", null, `${labels[0]} beside `, picker("beside", others.map(({ id }) => id), other.id, others.map(({ label }) => label), () => ({ round: null })))),
    setupCard(setups, labels),
    metricCard(context, both),
    measures.length > 0 && card("Over time", legend([[SIDES[0], labels[0]], [SIDES[1], `${labels[1]} (dashed)`]], dash),
      charts(measures), markLegend(marks), more.length > 0 && fold(`${more.length} more`, () => charts(more))),
    pieces.every(Boolean) && h("div.two.uneven", null, differingMeasures(both, pieces, round, labels, route.metric), differingTies(both, round, labels)),
    h("div.head", null, h("h2", null, `Events of round ${round}`),
      pieces.every(Boolean) && h("span.legend", null, h("span", null, h("span.swatch"), "only this run has the event"))),
    h("div.two.uneven", null, eventCards(both, pieces, round, labels.map((label, i) => [dash(SIDES[i]), label]))),
  ];
}
