// What an agent has been asked since the run: why it decided as it did, and interviews. The server has quoted each word.

/** A recording that an earlier release made cannot be executed again, so it can be asked nothing new. */
const canAsk = ({ command }) => !(command.copy && command.release);
const cannotAsk = (run) => note(`careb ${run.command.release} made this recording, so this release can ask it nothing new.`,
  run.asked.length > 0 && [" ", h("a", { href: run.href("society", { at: "asked" }) }, "See what it was asked"), "."]);

/** `calls` says that the run's own model will be asked. */
function commandBox(run, verb, words, calls, remark) {
  const { run: path, ownCode, copy, server, release } = run.command;
  const remarks = [
    calls && server?.[1] && `It asks ${server[0]}, which was served at ${server[1]}. If that has moved, add --base-url URL.`,
    remark,
    ownCode && "This run used code of yours. Put the file that defines its scenario for FILE.",
    release && `careb ${release} made this run. If this release does not reproduce it, the command says so.`,
    copy && `The recording stays as it is. The answer goes to a copy, ${copy}, which ${embedded.size ? "careb view opens" : "this page then shows"}.`];
  return [h("pre.command", null, withFlags(["careb", verb, path, ...words, ownCode && "--scenario FILE"].filter(Boolean).join(" "))),
    remarks.some(Boolean) && note(withFlags(remarks.filter(Boolean).join(" ")))];
}

const runThis = embedded.size ? "run this:" : "run this in the folder where you started the viewer:";

/** Nobody decided a step that a fork forced, that a stand-in or a real person answered, or that a node of the graph made up. */
const isDecided = (step) => step.output !== null && !["forced", "fallback", "person"].includes(step.mode) && !(step.mode === "scripted" && !Object.keys(step.input).length);

const whyCommand = (run, round, mind, step) =>
  commandBox(run, "why", ["--agent", mind.quoted, "--round", round, "--step", step.quoted],
    step.mode === "model", step.mode === "model" && "It takes about 100 calls, and --dry-run says how many.");

const MOST_CAUSES = 12;

/** A bar for each ingredient's shift, with its interval, against the noise. */
function causeChart(run, { causes, noise, calls, round }) {
  const moved = causes.filter(({ shift, withheld }) => shift || withheld);
  const shown = moved.filter(({ matters }, place) => matters || place < MOST_CAUSES);
  const still = causes.filter((cause) => !moved.includes(cause));
  const reach = Math.max(0.25, noise, ...shown.map(({ shift, high }) => high ?? shift));  // So that a tiny shift looks tiny.
  const percent = (value) => `${(100 * value) / reach}%`;
  const row = (name, shift, cause) => [
    h("span", null, name),
    h("span.track", null, h("span.shift", { class: cause?.matters && "matters", style: `width:${percent(shift)}` }),
      cause?.samples > 1 && h("span.range", { style: `left:${percent(cause.low)};width:${percent(cause.high - cause.low)}` }),
      calls.total > 0 && h("span.noise", { style: `left:${percent(noise)}` })),
    h("span", null, shift.toFixed(2), cause?.samples > 1 && h("span.note", null, ` (${cause.low.toFixed(2)} to ${cause.high.toFixed(2)})`), " ",
      cause && (cause.matters ? tag("matters", "good") : !cause.decided && tag(cause.withheld ? "withheld" : "undecided"))),
  ];
  return [
    shown.length > 0 && h("div.causes", { role: "group", "aria-label": "Shift without each ingredient" },
      shown.map((cause) => row(cause.kind === "agent" ? run.who(cause.cause, round) : [cause.cause, " ", cause.kind === "module" && h("span.note", null, "module")], cause.shift, cause)),
      calls.total > 0 && row(h("span.note", null, "noise"), noise, null)),
    shown.length > 0 && note("A bar is how far the answer moves, from 0 to 1, when that is left out. ",
      calls.total > 0 ? "The whisker is its 95% interval, and the dashed line the noise." : "No model was asked, so there is no noise."),
    moved.length > shown.length && note(`${plural(moved.length - shown.length, "smaller shift")} not shown.`),
    still.length > 0 && note(`No shift: ${still.map(({ cause }) => cause).join(", ")}.`),
  ];
}

function explanationItem(run, found, place) {
  const chart = found.noise !== null && causeChart(run, found);
  const words = () => found.sentences.map((sentence) => h("p", null, sentence));
  return h("div.explanation", { "data-at": `why-${place + 1}` },
    h("div.head", null, h("h3", null, found.step), tag(found.by)),
    found.sentences.length > 5 && chart ? [chart, fold("In words, with what it would have answered", words)] : [words(), chart],
    found.notes.map((text) => note(text)));
}

/** Links to the other rounds that have some of these. */
function otherRounds(text, items, round, at) {
  const rounds = [...new Set(items.map((item) => Math.max(1, item.round)))].filter((other) => other !== round).sort((a, b) => a - b);
  return rounds.length > 0 && note(text, rounds.map((other, i) => [i ? ", " : " ", h("a", { href: here({ round: other, at }) }, `round ${other}`)]));
}

function whyCard(run, round, mind) {
  const found = mind.explanations.filter((one) => one.round === round);
  const last = mind.rounds[round - 1].findLast((step) => !step.reflects && !step.input.before && isDecided(step));
  const elsewhere = otherRounds("Explained in", mind.explanations, round, "why");
  if (!found.length && !last && !elsewhere) return null;
  return fill(card("What moved it", null,
    found.map((one) => explanationItem(run, one, mind.explanations.indexOf(one))),
    last && !found.some(({ step }) => step === last.label) && (!canAsk(run) ? cannotAsk(run) : [
      note(`A stated reason can be made up. To measure what moved its ${last.label}, ${runThis}`), whyCommand(run, round, mind, last)]),
    elsewhere), { id: "why", "data-at": "why" }, []);
}

/** One who has left can no longer be asked, so `stays` says whether it is there after the round. */
function interviewCard(run, round, mind, stays) {
  const answers = mind.answers.map((answer, place) => ({ ...answer, place })).filter((answer) => Math.max(1, answer.round) === round);
  if (!stays && !answers.length) return null;
  const byModel = mind.rounds.some((steps) => steps.some((step) => step.mode === "model"));
  const command = () => commandBox(run, "interview",
    ["--after", round, "--agent", mind.quoted, "--ask", "'What has happened so far?'", !byModel && "--model PROVIDER:NAME"],
    byModel, byModel ? "With --model PROVIDER:NAME, another model answers from its memories."
      : "Rules cannot answer a free question, so name a model to answer from its memories.");
  const item = ({ round: after, question, text, answer, missing, by, place }) => h("div.answer", { "data-at": `answer-${place + 1}` },
    h("div.head", null, h("b", { dir: "auto", title: question }, text), after === 0 && tag("before the first round"), tag(by)),
    h("div.speech", { dir: "auto" }, question.includes(".") && question !== text && h("span.note", null, `${question}: `), missing ? tag(`no answer: ${missing}`) : show(answer)));
  return fill(card(`Interview, after round ${round}`, null,
    answers.length ? [paged(answers, (some) => some.map(item)), stays && canAsk(run) && fold("Ask another question", command)]
      : canAsk(run) ? [note(`It has not been asked anything after this round. To ask, ${runThis}`), command()] : cannotAsk(run),
    otherRounds("Interviewed after", mind.answers, round, "interview")), { id: "interview", "data-at": "interview" }, []);
}

/** For the first page: whose pages hold an explanation or an interview. */
function askedCard(run) {
  const rows = [...groupBy(run.asked, ([round, , kind]) => `${kind === "why" ? "Explained in" : "Interviewed after"} round ${round}`)];
  return rows.length > 0 && placed("asked", card("Asked afterwards", null,
    h("dl", null, rows.map(([title, asked]) => [h("dt", null, title), h("dd", null, nameList(run, asked.map(([, name]) => name), asked[0][0] || 1, asked[0][2]))]))));
}
