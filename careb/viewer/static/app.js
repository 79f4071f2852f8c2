// The address says what is shown, so every view can be linked to.

const RUN_VIEWS = new Map([["society", societyView], ["round", roundView], ["agent", agentView], ["pair", pairView], ["search", searchView], ["compare", compareView]]);
const OTHER_VIEWS = new Map([["study", studyView], ["contrast", contrastView], ["runs", runsView], ["document", documentView]]);
const [main, slider] = ["main", "slider"].map((id) => document.getElementById(id));
let shown = {};
let latest = 0;

async function resolve() {
  const route = Object.fromEntries(new URLSearchParams(location.hash.slice(1)));
  const index = await load("index");
  const home = index.document ? "document" : index.study ? "study" : index.runs.length > 1 ? "runs" : "society";
  const offered = (view) => RUN_VIEWS.has(view) || view === home || (index.study && view !== "document" && OTHER_VIEWS.has(view));
  const view = offered(route.view) ? route.view : home;
  if (!RUN_VIEWS.has(view)) return { index, route, view };
  const entry = route.run ? index.runs.find(({ id }) => id === route.run) : index.runs[0];
  if (!entry || entry.absent) throw new Error(entry ? `That run is ${entry.absent}.` : "There is no such run here.");
  const run = await Run.open(entry.id);
  const first = view === "compare" && !route.round ? (await partner(index, run, route)).first : -1;
  // With no round in the address, the latest is shown, and a run in progress is followed.
  const round = Math.max(1, Math.min(run.rounds, Math.trunc(Number(route.round)) || (first < 0 ? run.rounds : first)));
  return { index, route, view, run, round };
}

function drawHeader({ index, route, view, run, round }) {
  const tab = (name, href) => h("a", { href, id: `tab-${name}`, "aria-current": name === view && "page" }, name[0].toUpperCase() + name.slice(1));
  const above = [index.study && "study", index.runs.length > 1 && "runs"].filter(Boolean);
  const within = run ? [...RUN_VIEWS.keys()].filter((name) =>
    (name !== "compare" || index.runs.length > 1) && (name !== "pair" || run.ties.length > 0)) : [];
  document.getElementById("tabs").replaceChildren(
    ...above.map((name) => tab(name, here({ view: name }, false))),
    ...within.map((name) => tab(name, run.href(name, { agent: route.agent, round: name === "compare" ? null : route.round }))));
  document.getElementById("origin").textContent = run ? [run.origin, run.calls].filter(Boolean).join(" · ") : index.title;
  document.getElementById("clock").hidden = !run?.rounds || view === "search";
  if (!run) return;
  [slider.max, slider.value] = [run.rounds, round];
  document.getElementById("now").textContent = `Round ${round} of ${run.rounds}`;
}

async function draw() {
  const turn = ++latest;
  main.setAttribute("aria-busy", "true");
  let [context, content] = [{}, null];
  try {
    context = await resolve();
    const { run, view } = context;
    content = [
      run && run.status !== "complete" && h("p.alert", null, `${run.rounds} of ${plural(run.planned, "round")} done. ${run.message}`),
      run?.rounds !== 0 && (await (RUN_VIEWS.get(view) ?? OTHER_VIEWS.get(view))(context)),
    ];
  } catch (error) {
    content = h("p.alert", { role: "alert" }, error.message, " ", h("a", { href: "#" }, "Back to the start"));
  }
  if (turn !== latest) return;
  const focused = document.activeElement?.id;
  const moved = context.view !== shown.view || context.run?.id !== shown.run?.id || context.route?.agent !== shown.route?.agent;
  const newStep = context.route?.step && (moved || context.route.step !== shown.route?.step);
  if (context.index) drawHeader(context);
  main.replaceChildren();
  fill(main, { "aria-busy": "false" }, [content]);
  shown = context;
  if (moved) scrollTo(0, 0);
  const emptySearch = context.view === "search" && !context.route.q && document.getElementById("q");
  (emptySearch || (focused && document.getElementById(focused)) || main).focus({ preventScroll: true });
  if (newStep) document.getElementById(`step-${context.route.step}`)?.scrollIntoView();
}

function goToRound(round) {
  if (!shown.run || round < 1 || round > shown.run.rounds) return;
  slider.value = round;
  location.replace(here({ round }));
}

/** Redraw when a run or a study in progress has more to show. */
async function follow() {
  const { run, index } = shown;
  const [key, known] = run ? [["pulse", run.id], [run.rounds, run.status]] : [["index"], index];
  if ((run ?? index?.study)?.status !== "complete" && index) {
    const fresh = await request(JSON.stringify(key)).catch(() => known);
    if (JSON.stringify(fresh) !== JSON.stringify(known)) {
      cache.clear();
      await draw();
    }
  }
  setTimeout(follow, 1500);
}

slider.addEventListener("input", () => goToRound(slider.valueAsNumber));
document.getElementById("earlier").addEventListener("click", () => goToRound(slider.valueAsNumber - 1));
document.getElementById("later").addEventListener("click", () => goToRound(slider.valueAsNumber + 1));
addEventListener("keydown", (event) => {
  if (event.target.matches("input, select") || event.altKey || event.ctrlKey || event.metaKey) return;
  const step = { ArrowLeft: -1, ArrowRight: 1 }[event.key];
  if (step) goToRound(slider.valueAsNumber + step);
  if (event.key === "/" && shown.run) {
    event.preventDefault();
    location.hash = shown.run.href("search");
  }
});
addEventListener("hashchange", draw);
draw().then(() => embedded.size || follow());
