// One step of one agent: its output, what went in, and for a model each call. Each module says how it is told.

const modeTag = (step) => (step.mode === "forced" ? tag("forced by the fork", "bad")
  : tag(step.mode, step.mode === "fallback" ? "bad" : step.mode === "model" ? "good" : ""));
const labelOf = (step) => step.label ?? step.name;
const titleOf = (step) => (step.heading && step.heading.toLowerCase() !== labelOf(step) ? [step.heading, " ", h("span.note", null, labelOf(step))] : step.heading ?? labelOf(step));
const stepId = (step) => step.label && `step-${step.label}`;

/** "Bo: speech" as ["Bo", "speech"]. */
const actorAndKind = (action) => [action.slice(0, action.lastIndexOf(": ")), action.slice(action.lastIndexOf(": ") + 2)];

/** A row for each actor, and a column for each kind of action. A narrow page has a row for each action. */
function ratingsTable(run, round, ratings) {
  const scales = Object.keys(Object.values(ratings)[0]);
  const actions = Object.keys(ratings).map(actorAndKind);
  const [actors, kinds] = [0, 1].map((part) => [...new Set(actions.map((action) => action[part]))]);
  const strip = (make) => h("div.strip", null, scales.map(make));
  const heads = () => strip((scale) => h("abbr.level", { title: scale }, scale.slice(0, 3)));
  const cell = (rating) => rating && strip((scale) => fill(level(rating[scale]), { title: scale }, []));
  return [
    isNarrow() ? table(["", "", heads()], actors.flatMap((one) => actions.filter(([actor]) => actor === one)).map(([actor, kind]) => [run.who(actor, round), kind, cell(ratings[`${actor}: ${kind}`])]))
      : table(["", ...kinds.map((kind) => [kind, heads()])],
        actors.map((actor) => [run.who(actor, round), ...kinds.map((kind) => cell(ratings[`${actor}: ${kind}`]))])),
    note(`Each from 1 to 5: ${scales.join(", ")}.`),
  ];
}

/** Where a name stands in a text as a word of its own, or -1. */
function mention(text, name) {
  const isLetter = (character) => /[\p{L}\p{N}]/u.test(character ?? "");
  let at = text.indexOf(name);
  while (at >= 0 && (isLetter(text[at - 1]) || isLetter(text[at + name.length]))) at = text.indexOf(name, at + 1);
  return at;
}

/** A line of a trace as its label and its words, which lose the quotes that set them off in a terminal. */
function labelled(line) {
  const [, label, words] = /^([^"]*?): (.*)$/s.exec(line) ?? [line, null, line];
  try {
    return [label, words.startsWith('"') ? String(JSON.parse(words)) : words];
  } catch {
    return [label, words];
  }
}

/** The other agent that a line is about: the one whom its label names. */
const subjectOf = (step, line) =>
  Object.keys(step.about ?? {}).filter((name) => mention(labelled(line)[0] ?? "", name) >= 0).sort((a, b) => b.length - a.length)[0];

/** Lines that are laid out with spaces keep their layout. The others are a list, with a link to whom each is about. */
function toldLines(run, round, step, lines) {
  if (lines.some((line) => /^\s/.test(line))) return h("pre", null, lines.join("\n"));
  return h("dl.told", null, lines.map((line) => {
    const [[label, words], other] = [labelled(line), subjectOf(step, line)];
    if (label === null) return h("dd.whole", null, words);
    const at = other === undefined ? -1 : mention(label, other);
    return [h("dt", null, at < 0 ? label : [label.slice(0, at), run.who(other, round), label.slice(at + other.length)]), h("dd", { dir: "auto" }, words)];
  }));
}

/** A plan of nothing but zeros is how an agent says that it has none. */
function withoutEmptyPlans(run, value) {
  if (Array.isArray(value)) return value.map((item) => withoutEmptyPlans(run, item));
  return !isRecord(value) ? value : Object.fromEntries(Object.entries(value).map(([key, item]) =>
    [key, key === run.display.plan && isEmptyPlan(item) ? null : withoutEmptyPlans(run, item)]));
}

/** `answered` holds the posts that the step answered, which are quoted under it. */
function output(run, round, step, answered = []) {
  if (step.output === null) return note("It did not run.");
  if (step.told) return toldLines(run, round, step, step.told);
  if (step.rated) return ratingsTable(run, round, Object.values(step.output)[0]);
  const given = Object.entries(withoutEmptyPlans(run, step.output));
  const shown = (value) => (isBallot(value, answered) ? answered.map((one) => answeredPost(run, round, one, value[one.id])) : show(value));
  return [h("dl", null, given.map(([key, value]) => [h("dt", null, key), h("dd", null, shown(value))])),
    !given.some(([, value]) => isBallot(value, answered)) && answered.map((one) => answeredPost(run, round, one))];
}

function recollections({ recalled }) {
  return recalled && fold(`Recalled ${recalled.length === 1 ? "1 memory" : `${recalled.length} memories`}`, () => h("dl.recalled", null, recalled.map(([when, text]) =>
    [h("dt", null, when ? h("a", { href: here({ round: when }) }, `round ${when}`) : "before the run"), h("dd", { dir: "auto" }, text)])));
}

/** What the model thought before the reply that was used. Some providers count it and do not send it. */
function reasoning({ calls }) {
  const { reasoning: text, reasoning_tokens: tokens } = calls.at(-1) ?? {};
  const title = ["The model's reasoning", tokens > 0 && ` (${plural(tokens, "token")})`];
  return (Boolean(text) || tokens > 0) && fold(title, () => (text ? h("pre.reasoning", { dir: "auto" }, text) : note("The provider did not send its text.")));
}

function callDetails(call, lines) {
  const tone = { ok: "good", repaired: "", received: "" }[call.status] ?? "bad";
  const tokens = `${number(call.input_tokens)} tokens in, ${number(call.output_tokens)} out`;
  const facts = [call.model, tokens, call.reasoning_tokens && `${number(call.reasoning_tokens)} of them reasoning`, call.seconds && `${call.seconds.toFixed(2)} s`];
  return h("div.call", null,
    h("p", null, `Attempt ${call.attempt} `, tag(call.status, tone), " ", h("span.note", null, facts.filter(Boolean).join(" · "))),
    call.problem && h("p.alert", null, call.problem),
    call.status === "fallback" ? note(`No reply could be used, so a stand-in answered (${call.reply}).`) : [
      call.reasoning && [h("h3", null, "Reasoning"), h("pre", null, call.reasoning)],
      h("h3", null, "Raw reply"), h("pre.reply", null, call.reply),
      call.prompt.map(([role, numbers]) => [h("h3", null, `Prompt: ${role}`), h("pre", null, numbers.map((i) => lines[i]).join("\n"))]),
    ]);
}

function workings(run, round, step, mind) {
  const trouble = step.calls.filter((call) => call.status !== "ok").map((call) => call.status);
  const inputs = Object.entries(step.input).filter(([key]) => !["path", "recalled", "answered together", "question", "remarks"].includes(key));
  const together = step.input["answered together"]?.modules;
  const explained = mind.explanations.some((found) => found.round === round && found.step === step.label);
  return h("div.workings", null,
    together && note(step.calls.length ? `One call answered ${together.join(", ")}.` : `Answered in the call under ${together[0]}.`),
    reasoning(step), recollections(step.input),
    inputs.length > 0 && fold("Inputs", () => fields(Object.fromEntries(inputs))),
    step.input.remarks && fold("How the rule came to it", () => fields(step.input.remarks)),
    step.told && fold("Output", () => fields(step.output)),
    step.calls.length > 0 && fold(["Prompt and raw reply ", [...new Set(trouble)].map((status) => tag(status, "bad"))],
      () => step.calls.map((call) => callDetails(call, mind.lines))),
    isDecided(step) && !explained && canAsk(run) && fold("Why?", () => whyCommand(run, round, mind, step)));
}

/** One answer to the world. `piece` is its round's, and is needed only where there are posts. */
const actItem = (run, round, name, step, mind, piece) =>
  h("div.act", null, h("div.head", null, h("b", null, labelOf(step)), step.input.before && note(`before its ${step.input.before}`), modeTag(step)),
    step.input.question && h("p.note.question", { dir: "auto" }, step.input.question),
    output(run, round, step, piece ? answeredPosts(run, piece, name, step) : []), workings(run, round, step, mind));
