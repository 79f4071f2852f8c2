// The address says what is shown, so every view can be linked to.

const RUN_VIEWS = new Map([["society", societyView], ["round", roundView], ["agent", agentView], ["pair", pairView], ["search", searchView], ["compare", compareView]]);
const OTHER_VIEWS = new Map([["study", studyView], ["contrast", contrastView], ["condition", conditionView], ["runs", runsView], ["analysis", analysisView], ["validation", validationView]]);
const [main, slider] = ["main", "slider"].map((id) => document.getElementById(id));
let shown = {};
let latest = 0;

/** What the opened path holds, each with a view of its own. */
const contentsOf = (index) =>
  [index.study && "study", index.runs.length > 0 && "runs", index.validations.length > 0 && "validation", index.document && "analysis"].filter(Boolean);

function homeOf(index) {
  const [first] = contentsOf(index);
  return first !== "runs" ? first : index.named === 2 ? "compare" : index.runs.length > 1 ? "runs" : "society";
}

async function resolve(index) {
  const [route, { hash }] = [addressed(), location];
  const offered = [...contentsOf(index), ...(index.runs.length ? RUN_VIEWS.keys() : []), ...(index.study ? ["contrast", "condition"] : [])];
  const view = offered.includes(route.view) ? route.view : homeOf(index);
  if (!RUN_VIEWS.has(view)) return { index, route, view };
  const run = await openListed(index, route.run ?? index.runs[0]?.id);
  const { other: beside, first = -1 } = view === "compare" ? await partner(index, run, route) : {};
  // Once in the address, the other run stays the same through every tab and link.
  if (beside && !route.beside && location.hash === hash) history.replaceState(history.state, "", here({ view, run: run.id, beside: beside.id }));
  // With no round in the address, the latest is shown, and a run in progress is followed.
  const round = Math.max(1, Math.min(run.rounds, Math.trunc(Number(route.round)) || (first < 0 ? run.rounds : first)));
  return { index, route, view, run, round, beside, first };
}

/** Another view of the same run, with all that the reader has chosen. */
const tabHref = (run, view) => here({ view, run: run.id });

function drawHeader({ index, route, view, run, round }) {
  const tab = (name, href) => h("a", { href, id: `tab-${name}`, "aria-current": name === view && "page" }, name[0].toUpperCase() + name.slice(1));
  const above = contentsOf(index).length > 1 || index.runs.length > 1 ? contentsOf(index) : [];
  const within = run ? [...RUN_VIEWS.keys()].filter((name) =>
    (name !== "compare" || index.runs.length > 1) && (name !== "pair" || run.ties.length > 0)) : [];
  document.getElementById("tabs").replaceChildren(
    ...above.map((name) => tab(name, here({ view: name }, false))),
    ...within.map((name) => tab(name, tabHref(run, name))));
  // The runs of a folder or a study often differ only in a setting, which their origins do not tell.
  const label = run && index.runs.length > 1 && !run.origin.startsWith(`${run.id},`) && index.runs.find(({ id }) => id === run.id).label;
  document.getElementById("origin").textContent = run ? [label, run.origin, run.calls].filter(Boolean).join(" · ") : index.title;
  document.getElementById("clock").hidden = !run?.rounds || view === "search";
  if (!run) return;
  [slider.max, slider.value] = [run.rounds, round];
  document.getElementById("now").textContent = `Round ${round} of ${run.rounds}`;
  Object.assign(document.getElementById("follow"), { href: here({ round: null }), hidden: run.status === "complete" || !route.round || view === "compare" });
}

function runBanner(run) {
  const done = `${run.rounds} of ${plural(run.planned, "round")} done.`;
  if (run.status === "running") return banner("", `${running()}: ${done}`);
  return banner("bad", `${run.status === "failed" ? "Failed" : "Stopped"}: ${done}`, run.message, " To go on, run the same command again.");
}

const goneBanner = () => !connected &&
  banner("bad", "The viewer's server has stopped", "This page no longer follows its files. Start the server again with ", h("code", null, "careb view"), ".");

/** The page for the present address, not yet on screen. */
async function build() {
  let context = { route: addressed() };
  try {
    context.index = await load("index");  // If the run fails to open, the header must not go on naming the last one.
    context = await resolve(context.index);
    const { run, view } = context;
    const page = h("div.stack", null,
      goneBanner(),
      run && run.status !== "complete" && runBanner(run),
      run?.byPeople && banner("", "A real game", "The steps marked “person” are real people's answers. Any feelings, judgments and ties were worked out by careb's modules, and say nothing of what those people felt."),
      view === "society" && metricCard(context, [run]),
      (run?.rounds !== 0 || view === "compare") && (await (RUN_VIEWS.get(view) ?? OTHER_VIEWS.get(view))(context)));
    return { context, page };
  } catch (error) {
    return { context, page: h("div", null, goneBanner(), h("p.alert", { role: "alert" }, error.message, " ", h("a", { href: "#" }, "Back to the start"))) };
  }
}

/** The place on the page that the address names, with the folds around it opened, and the search hit to show in it. */
async function placeIn(page, { step, at, mark }) {
  const selector = at ? `[data-at="${CSS.escape(at)}"]` : step && `#${CSS.escape(`step-${step}`)}`;
  const place = selector ? await uncover(page, (scope) => scope.querySelector(selector)) : null;
  return { place, hit: mark?.trim() && (await markHit(page, place, mark)) };
}

/** `unasked` says that the reader did nothing, and only the files have changed. */
async function draw(unasked = false) {
  const turn = ++latest;
  const changed = (...parts) => parts.some((part) => addressed()[part] !== shown.route?.[part]);
  const left = changeEntry(main);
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
  const moved = view !== shown.view || context.run?.id !== shown.run?.id || changed("agent", "other", "arm", "condition");
  if (left || moved) chosenFolds = left?.folds ?? new Map();
  else rememberFolds(main);
  await restoreFolds(page);
  const { place, hit } = !left && (moved || changed("round", ...PLACE)) ? await placeIn(page, route) : {};
  if (route.mark?.trim()) markWords(page, patternOf(route.mark));
  if (turn !== latest) return;
  main.setAttribute("aria-busy", "false");
  if (unasked && isChoosing()) return;

  const [refocus, retype] = [left?.refocus ?? holdFocus(main), holdTyping()];
  if (context.index) drawHeader(context);
  main.replaceChildren(...page.childNodes);
  const freshBox = moved && !left && document.getElementById("q");
  if (place) fill(place, { tabindex: -1 }, []).focus({ preventScroll: true });
  else if (freshBox || !refocus()) (freshBox || main).focus({ preventScroll: true });
  if (freshBox) freshBox.select();
  else if (!changed("q")) retype();
  shown = { ...context, renewals: known };
  if (left || moved) scrollTo(0, left?.top ?? 0);
  if (hit) hit.scrollIntoView({ block: "center" });
  else place?.scrollIntoView();
}

function goToRound(round) {
  if (!shown.run || round < 1 || round > shown.run.rounds) return;
  slider.value = round;
  location.replace(here({ round }));
}

/** Redraw when what is shown has changed on disk. Even a finished run may be extended, interviewed or made anew. */
async function follow() {
  const keys = [["etag"], ...[shown.run, shown.beside].filter(Boolean).map(({ id }) => ["etag", id])];
  const idle = () => !document.hidden && main.getAttribute("aria-busy") === "false";
  if (idle()) {
    await Promise.allSettled(keys.map((key) => request(JSON.stringify(key))));
    if (idle() && !isChoosing() && shown.renewals !== renewals) await draw(true);
  }
  setTimeout(follow, 1000);
}

slider.addEventListener("input", () => goToRound(slider.valueAsNumber));
document.getElementById("earlier").addEventListener("click", () => goToRound(slider.valueAsNumber - 1));
document.getElementById("later").addEventListener("click", () => goToRound(slider.valueAsNumber + 1));
addEventListener("keydown", (event) => {
  if (event.target.matches("input:not([type=range]), select") || event.altKey || event.ctrlKey || event.metaKey) return;
  const step = event.target !== slider && !scrollsSideways(event.target) && { ArrowLeft: -1, ArrowRight: 1 }[event.key];
  if (step && !event.defaultPrevented && shown.view !== "search") goToRound(slider.valueAsNumber + step);
  if (event.key === "/" && shown.run) {
    event.preventDefault();
    if (shown.view === "search") document.getElementById("q")?.focus();
    else location.hash = tabHref(shown.run, "search");
  }
});
addEventListener("hashchange", () => draw());
// Whatever is scrolled to, or takes the focus, must clear the header.
new ResizeObserver(([{ target }]) => main.style.setProperty("--header", `${target.offsetHeight}px`)).observe(document.querySelector("header"));
history.scrollRestoration = "manual";
draw().then(() => embedded.size || follow());
