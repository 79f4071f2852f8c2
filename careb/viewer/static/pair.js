// How one agent came to feel as it does about another.

/** What one step said of one other agent, or null. A reason that it gave for them all counts unless it is about others. */
function opinionOf(run, round, step, self, other) {
  const only = (record, keep) => Object.fromEntries(Object.entries(record).filter(([key]) => keep(key)));
  const isAbout = (key) => key === other || (actorAndKind(key)[0] === other && !run.index.has(key));
  if (step.rated) {
    const ratings = only(Object.values(step.output)[0], isAbout);
    return Object.keys(ratings).length ? ratingsTable(run, round, ratings) : null;
  }
  const parts = Object.entries(step.output).filter(([, value]) => isRecord(value))
    .map(([field, value]) => [field, only(value, isAbout)]).filter(([, value]) => Object.keys(value).length);
  if (step.told && !step.keepsTies) {
    const lines = step.told.filter((line) => (subjectOf(step, line) ?? (mention(line, other) >= 0 && other)) === other);
    if (lines.length) return toldLines(run, round, step, lines);
  }
  const remark = own(step.input.remarks, other);
  const isAboutOthers = (text) => mention(text, other) < 0 && run.agents.some((name) => name !== self && mention(text, name) >= 0);
  const texts = remark ? [] : Object.entries(step.output).filter(([, value]) => typeof value === "string");
  const [kept, left] = [false, true].map((others) => texts.filter(([, text]) => isAboutOthers(text) === others));
  return parts.length > 0 && [fields(Object.fromEntries([...kept, ...parts])),
    left.length > 0 && note(`Its ${left.map(([field]) => field).join(" and ")} for the round speaks only of others.`)];
}

function kinFloor(run, round, name, other) {
  const [mine, theirs] = [name, other].map((one) => run.groups[run.index.get(one)]);
  return mine !== null && mine === theirs ? stageOf(run, round).kinFloor : null;
}

/** Says so where a step gave one of its kin a level below their floor. */
function flooredNote(run, round, name, other, step) {
  const [given, floor] = [step.about?.[other]?.level, kinFloor(run, round, name, other)];
  return floor !== null && given < floor && run.closeness(round)(run.index.get(name), run.index.get(other)) === floor
    && h("p.cause", null, "It gave ", h("bdi", null, other), ` ${given}, but kin never fall below ${floor}, so the tie is ${floor}.`);
}

/** Who or what set the tie in one round, as far as the record tells. */
function causeOfTie(run, round, name, other, steps, before, after) {
  const said = (...text) => h("p.cause", null, text);
  const step = steps.findLast((one) => one.keepsTies && one.output !== null);
  const given = step?.about?.[other]?.level;
  const floored = step && flooredNote(run, round, name, other, step);
  const unlisted = step && !step.about;  // A module of the user's, whose output is shown as it is.
  if (given !== after && !floored && !unlisted) {
    if (before === after) return said(given === undefined ? "No step gave this tie a level in this round." : `It gave ${given}, which did not stand. The world or another module may have set the tie.`);
    if (!step && steps.some((one) => one.keepsTies && one.mode === "off")) return said("The module that keeps its ties is off. Ties go back to their start when it is switched off, and the world may still set them.");
    return said("No step gave this level. The world or a module can also set a tie directly, and an agent with too many ties forgets the faintest.");
  }
  const rule = stageOf(run, round).rules[step.name];
  const by = { model: "A model", rules: "A rule", random: "A random draw", forced: "The fork", fallback: "A stand-in for an unusable reply" }[step.mode] ?? "A script";
  return [
    said(unlisted ? `${by} answered for ${step.name}, which keeps its ties. ` : `${by} gave the level ${given}. `, step.mode === "rules" && typeof rule === "string" && rule),
    own(step.input.remarks, other) && said(step.input.remarks[other]),
    floored, unlisted && kinFloor(run, round, name, other) === after && said(`Kin never fall below ${after}.`),
  ];
}

async function pairView({ run, round, route }) {
  const name = namedAgent(run, route.agent, namesIn(run, round));
  const candidates = run.agents.filter((agent) => agent !== name);
  if (!candidates.length) return note("There is nobody else.");
  const other = namedAgent(run, route.other === name ? null : route.other, [...namesIn(run, round).filter((agent) => agent !== name), ...candidates]);
  const [a, b] = [run.index.get(name), run.index.get(other)];
  const together = (at) => isThere(run, name, at) && isThere(run, other, at);
  const between = (from, to) => run.ties.filter(([, i, j]) => i === from && j === to);
  const levelAt = (changes, at) => changes.findLast(([when]) => when <= at)?.[4] ?? run.defaultTie;
  const [forth, back] = [between(a, b), between(b, a)];
  const [mine, theirs] = [forth, back].map((changes) => range(run.rounds + 1).map((at) => (together(at) ? levelAt(changes, at) : null)));
  const changes = forth.filter(([when, , , , , starting]) => when > 0 && !starting);
  const known = mine.filter((value) => value !== null);
  const began = forth.findLast(([when, , , , , starting]) => when === 0 || starting)?.[4] ?? run.defaultTie;

  const story = async () => {
    const steps = (await run.mind(name)).rounds[round - 1];
    const after = levelAt(forth, round);
    const before = changes.find(([when]) => when === round)?.[3] ?? after;
    const deeds = witnessed(run, name, round, (await run.round(round)).events).filter((event) => event.actor === other);
    const opinions = steps.filter((step) => step.heading && step.output !== null).map((step) => [step, opinionOf(run, round, step, name, other)]);
    return card([`Round ${round}\u2003`, before === after ? ["stayed at ", level(after)] : [level(before), " → ", level(after)]],
      h("a", { href: run.href("agent", { agent: name, round }) }, "The whole reasoning"),
      causeOfTie(run, round, name, other, steps, before, after),
      h("h3", null, "Saw"), deeds.length ? eventList(run, round, deeds) : note(`${name} saw nothing of ${other} in this round.`),
      opinions.map(([step, opinion]) => opinion && [h("h3", null, titleOf(step)), opinion,
        !step.keepsTies && own(step.input.remarks, other) && note(step.input.remarks[other])]));
  };
  const move = ([when, , , before, after]) =>
    h("a.move", { href: here({ round: when }), "aria-current": when === round && "true" }, `round ${when}`, h("span", null, level(before), " → ", level(after)));
  const kin = run.groups[a] !== null && run.groups[a] === run.groups[b];
  return [
    h("div.head", null, h("h1", null, "How ", h("bdi", null, name), " feels about ", h("bdi", null, other)),
      agentPicker(run, "agent", run.agents, name, round), h("a", { href: here({ agent: other, other: name }), "aria-label": "Swap the two" }, "⇄"),
      agentPicker(run, "other", candidates, other, round)),
    h("div.aside", null,
      card("Closeness", null,
        lineChart("1 enemy, 5 core partner", [{ values: mine }, { values: theirs, colour: "var(--bad)", dashed: true }], round,
          { bounds: [1, 5], from: 0, stepped: true, marks: run.marks }),
        legend([["var(--good)", `${name} → ${other}`], ["var(--bad)", `${other} → ${name} (dashed)`]], dash),
        note(kin && `Both belong to ${run.groups[a]}. `,
          known.length ? `It began at ${began}, moved ${plural(changes.length, "time")}, and last stood at ${known.at(-1)}.` : "They were never there together."),
        h("div.moves", null, changes.map(move))),
      together(round) ? await story() : h("div.stack", null, [name, other].map((one) => !isThere(run, one, round) && absence(run, one, round)))),
  ];
}
