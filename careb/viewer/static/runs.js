// The list of runs: a folder's, or a study's.

/** The way to a fork's parent, or why there is none. */
function parentLink({ id, fork: { parent, known, name } }) {
  if (parent) return link({ view: "compare", run: id, beside: parent }, `beside its parent, ${parent}`);
  return h("span.note", null, !known ? "Its parent is not known, since an earlier careb made one of the two."
    : `The run that it was forked from${name ? `, then named ${name},` : ""} is not here.`);
}

function folderCard(title, runs) {
  const status = ({ status: word, message }) => [word === "running" ? tag(running().toLowerCase()) : toned(word), message && h("div.note.reason", null, message)];
  const rows = runs.map((run) => [runLink(run, run.label), [h("span.note", null, run.origin), run.fork && h("div", null, parentLink(run))],
    run.planned && (run.status === "complete" ? run.rounds : `${run.rounds} of ${run.planned}`), status(run)]);
  return card(`Runs in ${title}`, null, paged(rows, (some) => findings(["run", "", "rounds", "status"], [{ rows: some }], [2])));
}

function runStatus(study, run) {
  if (run.absent === "file missing" || run.absent === "not started") return toned(run.absent);
  const status = run.status === "paused" ? (study.progress.running && !run.begun && connected ? "running" : "unfinished") : run.status;
  return [toned(status), (run.absent || run.message) && h("div.note", null, run.absent || run.message)];
}

function runsView({ index, route }) {
  const { study, runs, title } = index;
  if (!study) return folderCard(title, runs);
  const wanted = route.metric ? [route.metric, `${route.metric}_null`] : study.metrics;
  const metrics = wanted.filter((name) => Object.hasOwn(runs[0].values, name));
  const arms = study.arms.map(({ arm }) => arm);
  if (route.arm && !arms.includes(route.arm)) throw new Error("This study has no such arm.");
  const rows = runs.filter((run) => !route.arm || run.arm === route.arm).map((run) => [runLink(run, run.label, { metric: route.metric }),
    ...metrics.map((name) => number(run.values[name])), number(run.calls.failed ?? 0), number(run.calls.fallback ?? 0), runStatus(study, run)]);
  return [studyBanners(index), card("Runs", picker("arm", ["", ...arms], route.arm ?? "", ["every arm", ...arms]),
    paged(rows, (some) => findings(["run", ...metrics, "failed calls", "fallbacks", "status"], [{ rows: some }], range(metrics.length + 2).map((i) => i + 1))),
    glossary(Object.fromEntries(metrics.map((name) => [name, sentence(meaningOf(study, name))]).filter(([, text]) => text))))];
}
