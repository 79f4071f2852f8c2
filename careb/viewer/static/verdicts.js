// What a study's pages share: how verdicts, intervals and the study's own state are put into words.

const TONES = Object.fromEntries([
  ...["equivalent", "higher", "lower", "supported", "complete", "preserved", "robust"].map((word) => [word, "good"]),
  ...["withheld", "not supported", "failed", "paused", "cut off", "unreadable", "broken", "file missing", "not-supported", "implementation-sensitive", "scope-limited"].map((word) => [word, "bad"]),
]);
const toned = (word) => tag(word, TONES[word]);
const provisional = (study) => study.progress.unfinished > 0;
/** While runs are missing, no verdict has the colour of a finding. */
const verdictOf = (study, word) => (provisional(study) ? tag(`${word} (provisional)`, "provisional") : toned(word));
const reasonOf = (row) => row.reason && h("div.note.reason", null, row.reason);
const isClear = (study, row) => TONES[row.verdict] === "good" && !provisional(study);
const pValue = (p) => (p !== null && p < 0.001 ? "<0.001" : p?.toFixed(3) ?? "n/a");
const percent = (share) => `${(100 * share).toFixed(1).replace(".0", "")}%`;
const span = ({ low, high }, signed = true) => (low === null ? "n/a" : `[${[low, high].map((end) => sameDigits(low, high)(end, signed)).join(", ")}]`);
const pairCount = (row) => (row.dropped ? `${row.n} of ${row.n + row.dropped}` : String(row.n));
const runLink = (run, text, parts) => (run.absent ? h("span", { title: run.absent }, text) : link({ view: "society", run: run.id, ...parts }, text));
const metricHeading = (study, metric) => [h("b", null, metric), " ", h("span.note", null, meaningOf(study, metric))];
const glossary = (terms) => h("dl.glossary", null, Object.entries(terms).map(([term, text]) => [h("dt", null, term), h("dd", null, text)]));

/** How far the study has got, and what its folder lacks. */
function studyBanners({ study, runs }) {
  const { running: isRunning, total, complete, failed, unfinished, pausedBy, failedBy, command } = study.progress;
  const again = ["run the same ", h("code", null, command), " command again. It repeats no finished run."];
  const lost = runs.filter(({ absent }) => absent === "file missing").length;
  return [
    unfinished > 0 && isRunning && banner("", `${running()}, ${complete} of ${plural(total, "run")}`,
      "Verdicts are provisional until every run has ended.", h("progress", { value: complete, max: total, "aria-label": "Runs complete" })),
    unfinished > 0 && !isRunning && banner("bad", `Stopped at ${complete} of ${plural(total, "run")}`,
      pausedBy || "It was interrupted.", " Verdicts are provisional. To go on, ", again),
    failed > 0 && banner("bad", `${failed} of ${plural(total, "run")} failed`,
      sentence(failedBy), " The tables leave them out.", !isRunning && [" To try again, ", again]),
    lost > 0 && banner("bad", `File missing for ${lost} of ${plural(total, "run")}`,
      "The tables stand on the stored measures, but these runs cannot be opened. Copy the study's ", h("code", null, "runs"), " folder here too."),
  ];
}

/** What each of the verdicts among these rows means. */
function verdictGlossary(study, rows) {
  const terms = {
    higher: "The difference is above zero, and passes the test once skew and the other tests are allowed for.",
    lower: "The difference is below zero, and passes the test once skew and the other tests are allowed for.",
    equivalent: "The difference is shown to lie within the registered margin.",
    unclear: "It does not pass once skew and the other tests are allowed for, which the interval shown leaves out, or its runs are unfinished. It does not show that there is no effect.",
    withheld: "No verdict is given, because the runs behind it are not sound.",
  };
  return glossary(Object.fromEntries(Object.entries(terms).filter(([term]) => rows.some(({ verdict }) => verdict === term))));
}

const fewSeeds = (study) => study.warning && banner("warn", "Too few seeds to find any difference", study.warning, " Run it again with more ", h("code", null, "--seeds"), ".");
