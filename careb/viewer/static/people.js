// Who was there in a round, what each could witness, and what befell the society.

/** One agent's arrival ("join") or departure ("leave"), if it had one. */
function passage(run, kind, name) {
  run.passages ??= new Map(run.turnover.map(([what, who, round, eventsBefore, counted]) => [`${what} ${who}`, { round, eventsBefore, counted }]));
  return run.passages.get(`${kind} ${name}`);
}

const isThere = (run, name, round) =>
  round >= (passage(run, "join", name)?.counted ?? 0) && round <= (passage(run, "leave", name)?.counted ?? round);

/** The positions of those whom the round's metrics count. */
const present = (run, round) => range(run.agents.length).filter((i) => isThere(run, run.agents[i], round));

/** The events that reached an agent, as it knew them. Those of an unknown hand come last, since their order could tell whose it was. */
function witnessed(run, name, round, events) {
  const [joined, left] = ["join", "leave"].map((kind) => passage(run, kind, name));
  const comesAfter = (moment, place) => round > moment.round || (round === moment.round && place >= moment.eventsBefore);
  const couldSee = (place) => (!joined || comesAfter(joined, place)) && !(left && comesAfter(left, place));
  const seen = events.filter((event, place) => event.actor === name || (couldSee(place) && saw(name)(event)));
  const isUnknown = (event) => event.anonymous && event.actor !== name;
  const unknown = seen.filter(isUnknown).map((event) => ({ ...event, actor: null, anonymous: false, text: `Someone ${event.text}` }));
  return [...seen.filter((event) => !isUnknown(event)), ...unknown.sort((a, b) => a.text.localeCompare(b.text))];
}

/** The agent that the address names or, if it names none, the first of the candidates. */
function namedAgent(run, wanted, candidates) {
  if (!wanted) return candidates[0] ?? run.agents[0];
  const found = run.index.has(wanted) ? wanted : run.agents.find((name) => name.normalize() === wanted.normalize());
  if (found === undefined) throw new Error(`There is no agent named “${wanted}” in this run.`);
  return found;
}

const namesIn = (run, round) => present(run, round).map((i) => run.agents[i]);

function agentPicker(run, key, names, chosen, round) {
  return picker(key, names, chosen, names.map((name) => (isThere(run, name, round) ? name : `${name} (absent)`)));
}

/** Why an agent has nothing to show in this round, with the way to one in which it has. */
function absence(run, name, round) {
  const [joined, left] = ["join", "leave"].map((kind) => passage(run, kind, name));
  const early = joined && round < joined.counted;
  const nearest = early ? joined.counted : left.counted;
  return h("p.notice", null, h("bdi", null, name), early ? ` joins only in round ${joined.round}. `
    : left.round ? ` left in round ${left.round}. ` : " left before the first round. ",
  nearest >= 1 && nearest <= run.rounds && h("a", { href: here({ round: nearest }) }, `Go to round ${nearest}`));
}

function roleTag(run, name) {
  const role = run.roles[run.index.get(name)];
  return role && [" ", tag(role, "bad")];
}

const spaced = (items) => items.map((item) => [item, " "]);

function nameList(run, names, round, at) {
  const all = () => h("span.names", null, spaced(names.map((name) => run.who(name, round, at))));
  return names.length > LABELS_UP_TO ? fold(plural(names.length, "agent"), all) : all();
}

/** Arrivals, departures and forks in this round, the changes and shocks that hold in it, and the run's early end, in its last or `always`. */
function notices(run, round, always = false) {
  const moved = (kind) => run.turnover.filter(([what, , when]) => what === kind && when === round).map(([, name]) => name);
  const [joined, left] = [moved("join"), moved("leave")];
  const lasting = [...stageOf(run, round).changes, ...run.marks.filter(({ kind }) => kind === "shock")]
    .filter((mark) => mark.round < round && round <= (mark.until ?? round));
  const lines = [
    run.ending !== null && (always || round === run.rounds) && [`The world ended the run in round ${run.rounds}: `, h("b", null, run.ending)],
    ...[...lasting, ...run.marks.filter((mark) => mark.round === round)].map(markInWords),
    joined.length > 0 && ["Joined: ", nameList(run, joined, round)],
    left.length > 0 && ["Left: ", nameList(run, left, round - 1 || 1)],
  ].filter(Boolean);
  return lines.length > 0 && h("div.notice", null, lines.map((line) => h("div", null, line)));
}
