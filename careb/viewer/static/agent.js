// One agent in one round: the chain from what it saw, through its modules, to what it did next.

function tieChanges(run, name, round) {
  const changes = run.ties.filter(([when, from, , , , starting]) => when === round && from === run.index.get(name) && !starting);
  return changes.map(([, , to, before, after]) => h("p", null, level(before), " → ", level(after), " ", run.who(run.agents[to], round), " ",
    h("a", { href: run.href("pair", { agent: name, other: run.agents[to], round }) }, "how it came to this")));
}

function moduleCard(run, name, round, step, mind, changes) {
  const floors = step.keepsTies ? Object.keys(step.about ?? {}).map((other) => flooredNote(run, round, name, other, step)) : [];
  // The changes come last, since a reason right under one would be taken for its own.
  const body = step.mode === "off" ? note("Switched off: it made no call, and nothing of it reaches later steps.")
    : step.output === null ? note("Nothing to think about this round.")
      : [output(run, round, step), changes && (changes.length ? changes : h("p", null, "No tie changed.")), floors, workings(run, round, step, mind)];
  const made = card(titleOf(step), modeTag(step), body);
  made.classList.toggle("off", step.mode === "off");
  return fill(made, { id: stepId(step) }, []);
}

/** What the world told the agent, in the words and units of its prompts. The measures may have others, so they stand apart. */
function situationCard(run, name, round, steps) {
  const [before, after] = [steps.find((step) => !step.reflects && step.input.facts), steps.findLast((step) => step.reflects && step.input.facts)];
  const persona = run.personas[run.index.get(name)];
  const hasPersona = Object.keys(persona).length > 0;
  if (!before && !after) return hasPersona && placed("situation", card("Persona", null, h("div", null, show(persona))));
  return fill(card(before ? "Situation before it acted" : `Situation after round ${round}`, h("span.note", null, "as it was told"),
    fields((before ?? after).input.facts),
    before && after && fold(`After round ${round}`, () => fields(after.input.facts)),
    hasPersona && fold("Persona", () => h("div", null, show(persona)))), { id: "situation", "data-at": "situation" }, []);
}

function measuresCard(run, name, round, measures) {
  const outcome = measures.find(([agent]) => agent === name)?.[1];
  const values = run.state?.map((row) => row[run.index.get(name)]).map((value) => (value === null ? null : Number(value)));
  const chart = values?.some((value) => value !== null) && lineChart(run.stateName, [{ values }], round, { marks: run.marks });
  return (chart || outcome) && placed("outcome", card(`Measured after round ${round}`, null, chart,
    outcome && (Object.keys(outcome).length <= 6 ? fields(outcome) : fold("All its measures", () => fields(outcome)))));
}

const FEW_DEEDS = 5;
const FEW_DECISIONS = 2;

function witnessCard(run, name, round, mind, piece) {
  const acts = mind.rounds[round - 1].filter((step) => !step.reflects);
  const seen = witnessed(run, name, round, piece.events);
  const deeds = seen.filter((event) => event.actor === name && !isFolded(run, event));
  const foremost = deeds.length <= FEW_DEEDS ? deeds
    : [deeds.find((event) => idOf(run, event) !== null), ...deeds.filter((event) => parentOf(run, event) === null).slice(-2)];
  const told = seen.filter((event) => event.hidden || foremost.includes(event));
  const open = acts.length <= FEW_DECISIONS || acts.some((step) => step.mode === "forced");
  const decisions = () => acts.map((step) => fill(actItem(run, round, name, step, mind, piece), { id: stepId(step) }, []));
  const listed = deeds.filter((deed) => told.includes(deed)).length;
  return card("What it saw and did", listed > 0 && listed < deeds.length && h("span.note", null, `${listed} of its ${deeds.length} deeds`),
    eventList(run, round, told),
    acts.length ? fold(`Its ${plural(acts.length, "decision")}`, decisions, open)
      : note("It was asked nothing in this round."),
    seen.length ? fold(`The ${plural(seen.length, "event")} that it witnessed`, () => eventList(run, round, seen), !told.length && seen.length <= 8) : note("It witnessed nothing."));
}

/** What its reflection led to: its decisions in the next round or, if they are many, the last. */
async function nextCard(run, name, round, mind) {
  const acts = mind.rounds[round - 1]?.filter((step) => !step.reflects) ?? [];
  if (!acts.length) return null;
  const told = acts.length <= FEW_DECISIONS ? acts : acts.slice(-1);
  const piece = run.display.thread && (await run.round(round));
  return card(`Action, in round ${round}`,
    [told.length < acts.length && h("span.note", null, `the last of ${acts.length} decisions`), h("a", { href: here({ round, step: told[0].label }) }, "Go there")],
    told.map((step) => actItem(run, round, name, step, mind, piece)));
}

async function agentView({ run, round, route }) {
  const name = namedAgent(run, route.agent, namesIn(run, round));
  const me = run.index.get(name);
  const [mind, piece] = await Promise.all([run.mind(name), run.round(round)]);
  const steps = mind.rounds[round - 1];
  const community = run.community?.[round - 1][me] ?? null;
  const passages = [["join", "joined"], ["leave", "left"]].map(([kind, did]) => passage(run, kind, name) && tag(`${did} in round ${passage(run, kind, name).round}`));
  const heading = h("div.head", null,
    h("h1", null, h("bdi", null, name), roleTag(run, name), " ",
      spaced([run.groups[me] !== null && tag(run.groups[me]), community !== null && tag(`community ${community}`), ...passages])),
    agentPicker(run, "agent", run.agents, name, round));
  if (!isThere(run, name, round) && !steps.length) return [heading, absence(run, name, round)];
  const modules = steps.filter((step) => step.reflects);
  const keeper = modules.findLast((step) => step.keepsTies && step.output !== null);
  const changes = tieChanges(run, name, round);
  return [
    heading,
    h("div.aside.mind", null,
      h("div.stack.chain", null,
        witnessCard(run, name, round, mind, piece),
        whyCard(run, round, mind),
        modules.map((step) => moduleCard(run, name, round, step, mind, step === keeper && changes)),
        changes.length > 0 && !keeper && card("Changes in its ties", null, changes),
        interviewCard(run, round, mind, passage(run, "leave", name)?.round !== round),
        modules.length > 0 && (await nextCard(run, name, round + 1, mind))),
      h("div.stack", null,
        run.ties.length > 0 && card("Ties", null, ringsPicture(run, name, round)),
        graphCard(run, round, steps),
        situationCard(run, name, round, steps),
        measuresCard(run, name, round, piece.measures))),
  ];
}
