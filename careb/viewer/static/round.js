// One round, as its world's display tells it: posts, conversations, plans, and the outcome.

const AT_ONCE = 300;
const dataOf = (event, key) => (key !== null && isRecord(event.data) && Object.hasOwn(event.data, key) ? event.data[key] : null);

function planOf(run, event) {
  const plan = dataOf(event, run.display.plan);
  return isRecord(plan) && Object.values(plan).every((share) => share >= 0 && share <= 1) ? plan : null;
}

const eventTags = (event) => [event.hidden && [" ", tag("hidden by the fork", "bad")], event.anonymous && [" ", tag("anonymous")],
  (event.codes ?? []).map((code) => [" ", tag(code)])];

/** The text of an event that nobody did is a whole sentence. */
function eventItem(run, round, event, differs = false) {
  return h(differs ? "li.deed.differs" : "li.deed", { class: event.actor === null && "befell", "data-at": `event-${event.place}` },
    event.actor !== null && [run.who(event.actor, round), " "], event.text, eventTags(event),
    event.quote && h("div.speech", { dir: "auto" }, event.quote));
}

/** Long lists come a few hundred at a time. */
function paged(items, make, from = 0) {
  const rest = items.length - from - AT_ONCE;
  return [make(items.slice(from, from + AT_ONCE)), rest > 0 && fold(`${rest.toLocaleString("en")} more`, () => paged(items, make, from + AT_ONCE))];
}

const eventList = (run, round, events) =>
  paged(events, (some) => h("ol.events", null, some.map((event) => eventItem(run, round, event))));

/** Under a heading for each stage. The plans that were carried out are left to their table. */
function conversation(run, round, events) {
  const parts = [];
  for (const event of events.filter((one) => !planOf(run, one) || one.target !== null || one.hidden)) {
    const stage = dataOf(event, run.display.stage);
    const title = stage === null ? parts.length > 0 && "Then" : `${run.display.stage.replaceAll("_", " ")} ${stage}`;
    if (!parts.length || (parts.at(-1).title || "Then") !== (title || "Then")) parts.push({ title, events: [] });
    parts.at(-1).events.push(event);
  }
  return parts.map(({ title, events: all }) => {
    const plans = all.filter((event) => planOf(run, event) && !event.hidden);
    const talk = all.filter((event) => !plans.includes(event));
    return [title && h("h3", null, title), talk.length ? eventList(run, round, talk) : note("Nobody spoke."),
      plans.length > 0 && fold(plural(plans.length, "proposal"), () => eventList(run, round, plans))];
  });
}

function planTable(run, round, events) {
  const plans = events.filter((event) => planOf(run, event));
  const finals = plans.filter((event) => event.target === null);
  if (!finals.length) return null;
  const rows = finals.map((final) => {
    const mine = plans.filter((event) => event.target !== null && event.target === final.actor);
    const first = mine.find((event) => event.actor === final.actor);
    const latest = new Map(mine.filter((event) => event.actor !== final.actor).map((event) => [event.actor, planOf(run, event)]));
    return [run.who(final.actor, round), first && planBar(run, planOf(run, first)),
      latest.size ? [...latest].map(([by, plan]) => h("div.offer", null, planBar(run, plan), run.who(by, round))) : show(null),
      planBar(run, planOf(run, final))];
  });
  return [h("h3", null, "Plans"), table(["", "own first plan", "latest proposals to it", "final plan"], rows),
    colourKey(run.planParts.filter((part) => plans.some((event) => Object.hasOwn(planOf(run, event), part))).map((part) => [partColour(run, part), `% on ${part}`]))];
}

function meeting(run, round, events) {
  const [talk, plans] = [conversation(run, round, events), planTable(run, round, events)];
  const alone = new Set(events.map((event) => event.actor)).size === 1;
  return plans ? h("div.two", null, h("div", null, alone && !talk.length ? note("Alone, with nobody to talk to.") : talk), h("div", null, plans)) : talk;
}

function outcomes(run, round, measures) {
  const [society, agents] = [measures.find(([name]) => name === null), measures.filter(([name]) => name !== null)];
  const columns = [...new Set(agents.flatMap(([, values]) => Object.keys(values)))];
  const rows = (some) => table(["", ...columns], some.map(([name, values]) =>
    [run.who(name, round), ...columns.map((column) => show(values[column]))]),
  range(columns.length).filter((i) => agents.every(([, values]) => typeof values[columns[i]] !== "string")).map((i) => i + 1));
  // What the world charts comes first. Of that, what it did not record of the society is a mean over its agents.
  const recorded = society?.[1] ?? {};
  const charted = run.display.charts.filter((name) => (own(run.charts, name)?.[round - 1] ?? null) !== null);
  const figure = (name) => h("div", null, h("b", null, show(Object.hasOwn(recorded, name) ? recorded[name] : run.charts[name][round - 1])),
    h("span.note", null, [name, own(run.meanings, name) || (!Object.hasOwn(recorded, name) && "mean")].filter(Boolean).join(", ")));
  const figures = [...new Set([...charted, ...Object.keys(recorded)])].map(figure);
  return measures.length > 0 && placed("outcome", card("Outcome", null, figures.length > 0 && h("div.figures", null, figures),
    agents.length > 0 && fold("By agent", () => h("div.outcome", null, paged(agents, rows)), columns.length <= 8 && agents.length <= LABELS_UP_TO)));
}

async function roundView({ run, round }) {
  const piece = await run.round(round);
  const [posts, rest] = threads(run, round, piece);
  const folded = groupBy(rest.filter((event) => isFolded(run, event) && !event.hidden), (event) => event.kind);
  const meetings = groupBy(rest.filter((event) => !isFolded(run, event) || event.hidden), (event) => dataOf(event, run.display.community));
  const general = meetings.has(null) && card("What happened", null, meeting(run, round, meetings.get(null)));
  const communities = [...meetings].filter(([label]) => label !== null).sort(([a], [b]) => byLabel(a, b)).map(([label, held], i) =>
    card(`Community ${label}`, [...new Set(held.map((event) => event.actor))].map((name) => run.who(name, round)),
      i < 8 ? meeting(run, round, held) : fold("Open", () => meeting(run, round, held))));
  return [
    notices(run, round), general, posts, communities,
    !piece.events.length && note("No event was recorded in this round."),
    outcomes(run, round, piece.measures),
    run.timeline && timelineCard(run, round, true),
    folded.size > 0 && card("Folded away", null,
      [...folded].map(([kind, held]) => fold(`${held.length.toLocaleString("en")} × ${kind}`, () => eventList(run, round, held)))),
  ];
}
