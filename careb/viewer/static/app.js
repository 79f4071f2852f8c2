// The address says what is shown, so every view can be linked to.

const RUN_VIEWS = new Map([["society", societyView], ["round", roundView], ["agent", agentView], ["pair", pairView], ["search", searchView], ["compare", compareView]]);
const OTHER_VIEWS = new Map([["study", studyView], ["contrast", contrastView], ["runs", runsView], ["document", documentView], ["validation", validationView]]);
const [main, slider] = ["main", "slider"].map((id) => document.getElementById(id));
let shown = {};
let latest = 0;

function homeOf(index) {
  if (index.document) return "document";
  if (index.study) return "study";
  if (!index.runs.length) return "validation";
  return index.named === 2 ? "compare" : index.runs.length > 1 ? "runs" : "society";
}

async function resolve() {
  const [route, { hash }] = [addressed(), location];
  const index = await load("index");
  const offered = index.document ? [] : [...RUN_VIEWS.keys(), "runs", ...(index.study ? ["study", "contrast"] : []), ...(index.validations.length ? ["validation"] : [])];
  const view = offered.includes(route.view) ? route.view : homeOf(index);
  if (!RUN_VIEWS.has(view)) return { index, route, view };
  const run = await openListed(index, route.run ?? index.runs[0]?.id);
  const { other: beside, first = -1 } = view === "compare" ? await partner(index, run, route) : {};
  // Once in the address, the other run stays the same through every tab and link.
  if (beside && !route.beside && location.hash === hash) history.replaceState(null, "", here({ view, run: run.id, beside: beside.id }));
  // With no round in the address, the latest is shown, and a run in progress is followed.
  const round = Math.max(1, Math.min(run.rounds, Math.trunc(Number(route.round)) || (first < 0 ? run.rounds : first)));
  return { index, route, view, run, round, beside, first };
}

/** Another view of the same run, with all that the reader has chosen. Only a search hit's mark is left behind. */
const tabHref = (run, view) => here({ view, run: run.id, step: null, mark: null });

function drawHeader({ index, view, run, round }) {
  const tab = (name, href) => h("a", { href, id: `tab-${name}`, "aria-current": name === view && "page" }, name[0].toUpperCase() + name.slice(1));
  const beside = index.validations?.length > 0 && index.runs.length > 0;
  const above = [index.study && "study", index.runs.length > (beside ? 0 : 1) && "runs", beside && "validation"].filter(Boolean);
  const within = run ? [...RUN_VIEWS.keys()].filter((name) =>
    (name !== "compare" || index.runs.length > 1) && (name !== "pair" || run.ties.length > 0)) : [];
  document.getElementById("tabs").replaceChildren(
    ...above.map((name) => tab(name, here({ view: name }, false))),
    ...within.map((name) => tab(name, tabHref(run, name))));
  document.getElementById("origin").textContent = run ? [run.origin, run.calls].filter(Boolean).join(" · ") : index.title;
  document.getElementById("clock").hidden = !run?.rounds || view === "search";
  if (!run) return;
  [slider.max, slider.value] = [run.rounds, round];
  document.getElementById("now").textContent = `Round ${round} of ${run.rounds}`;
}

function runBanner(run) {
  const done = `${run.rounds} of ${plural(run.planned, "round")} done.`;
  if (run.running) return banner("", `${RUNNING}: ${done}`);
  return banner("bad", `${run.status === "failed" ? "Failed" : "Stopped"}: ${done}`, run.message, " To go on, run the same command again.");
}

/** The page for the present address, not yet on screen. */
async function build() {
  let context = { route: addressed() };
  try {
    context = await resolve();
    const { run, view } = context;
    const page = h("div.stack", null,
      run && run.status !== "complete" && runBanner(run),
      run?.byPeople && banner("", "A real game", "The steps marked “person” are real people's answers. Any feelings, judgments and ties were worked out by careb's modules, and say nothing of what those people felt."),
      view === "society" && metricCard(context, [run]),
      (run?.rounds !== 0 || view === "compare") && (await (RUN_VIEWS.get(view) ?? OTHER_VIEWS.get(view))(context)));
    return { context, page };
  } catch (error) {
    return { context, page: h("div", null, h("p.alert", { role: "alert" }, error.message, " ", h("a", { href: "#" }, "Back to the start"))) };
  }
}

async function draw() {
  const turn = ++latest;
  const changed = (...parts) => parts.some((part) => addressed()[part] !== shown.route?.[part]);
  main.setAttribute("aria-busy", "true");
  if (changed("q", "by")) showSearching();
  let known = renewals;
  let { context, page } = await build();
  if (known !== renewals) { // Something changed under it, so it may hold both old and new.
    known = renewals;
    ({ context, page } = await build());
  }
  if (turn !== latest) return;
  const { route, view } = context;
  const moved = view !== shown.view || context.run?.id !== shown.run?.id || changed("agent", "other");
  if (moved) chosenFolds.clear();
  else rememberFolds(main);
  await restoreFolds(page);
  const step = route.step ? page.querySelector(`#${CSS.escape(`step-${route.step}`)}`) : null;
  const arrived = moved || changed("step", "mark");
  const marked = route.mark && (await markHit(page, route, arrived));
  if (turn !== latest) return;

  const [refocus, retype] = [holdFocus(main), holdTyping()];
  if (context.index) drawHeader(context);
  main.replaceChildren(...page.childNodes);
  main.setAttribute("aria-busy", "false");
  const freshBox = moved && document.getElementById("q");
  if (freshBox || !refocus()) (freshBox || main).focus({ preventScroll: true });
  if (freshBox) freshBox.select();
  else if (!changed("q")) retype();
  shown = { ...context, renewals: known };
  if (moved) scrollTo(0, 0);
  if (arrived && marked) marked.scrollIntoView({ block: "center" });
  else if (arrived) step?.scrollIntoView();
}

function goToRound(round) {
  if (!shown.run || round < 1 || round > shown.run.rounds) return;
  slider.value = round;
  location.replace(here({ round, mark: null }));
}

/** Redraw when what is shown has changed on disk. Even a finished run may be extended, interviewed or made anew. */
async function follow() {
  const keys = [["etag"], ...[shown.run, shown.beside].filter(Boolean).map(({ id }) => ["etag", id])];
  const idle = () => !document.hidden && main.getAttribute("aria-busy") === "false";
  if (idle()) {
    const alive = await Promise.all(keys.map((key) => request(JSON.stringify(key)))).catch(() => false);
    if (alive && idle() && shown.renewals !== renewals) await draw();
  }
  setTimeout(follow, 1000);
}

slider.addEventListener("input", () => goToRound(slider.valueAsNumber));
document.getElementById("earlier").addEventListener("click", () => goToRound(slider.valueAsNumber - 1));
document.getElementById("later").addEventListener("click", () => goToRound(slider.valueAsNumber + 1));
addEventListener("keydown", (event) => {
  if (event.target.matches("input:not([type=range]), select") || event.altKey || event.ctrlKey || event.metaKey) return;
  const step = event.target !== slider && { ArrowLeft: -1, ArrowRight: 1 }[event.key];
  if (step && !event.defaultPrevented && shown.view !== "search") goToRound(slider.valueAsNumber + step);
  if (event.key === "/" && shown.run) {
    event.preventDefault();
    if (shown.view === "search") document.getElementById("q")?.focus();
    else location.hash = tabHref(shown.run, "search");
  }
});
addEventListener("hashchange", draw);
draw().then(() => embedded.size || follow());
