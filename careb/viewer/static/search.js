// Searching a run's text, and marking a hit on its page.

const MOST_HITS = 200;
const MOST_MARKS = 1000;
const patternOf = (query) =>
  new RegExp(query.trim().split(/\s+/).map((word) => word.replace(/[.*+?^${}()|[\]\\]/g, "\\$&")).join(":?\\s+"), "iu");

function excerpt(text, pattern) {
  const { index, 0: found } = pattern.exec(text);
  const [from, to] = [Math.max(0, index - 120), index + found.length];
  return h("span", { dir: "auto" },
    from > 0 && "…", text.slice(from, index), h("mark", null, found), text.slice(to, to + 160), text.length > to + 160 && "…");
}

/** A report holds all of a run's text. The server sends, in the same shape, only what matches. */
async function search(run, query, by) {
  const { lines, places, more } = await (embedded.size ? load("texts", run.id) : load("texts", run.id, query, by));
  const pattern = patternOf(query);
  const matches = lines.map((line) => pattern.test(line));
  const hits = places.filter(([agent, , , , , , numbers]) => (!by || agent === by) && numbers.some((i) => matches[i]))
    .map(([agent, round, batch, kind, name, at, numbers]) => ({ agent, round, batch, kind, name, at, text: lines[numbers.find((i) => matches[i])] }));
  // A speech is both a step's answer and an event, and counts once.
  const moment = ({ agent, round, batch }) => JSON.stringify([agent, round, batch]);
  const answered = new Set(hits.filter(({ kind }) => kind === "step").map(moment));
  return { more, hits: hits.filter((hit) => hit.kind !== "event" || !answered.has(moment(hit))) };
}

function hitTable(run, hits, query) {
  const shownIn = (agent, round) => round || Math.max(1, passage(run, "join", agent)?.counted ?? 1);
  const rows = hits.slice(0, MOST_HITS).map(({ agent, round, kind, name, at, text }) => {
    // A round's page may draw an event as a picture, and its actor's page always has the words.
    const href = run.href(agent === null ? "round" : "agent", { agent, round: shownIn(agent, round), step: at ? null : name, at, mark: query, q: query });
    const what = kind === "explanation" ? `why this ${name}` : name || kind;
    const when = round ? `round ${round}, ` : kind === "persona" ? "" : "before round 1, ";
    return [agent === null ? h("span.note", null, "the world") : run.who(agent, shownIn(agent, round)),
      h("a.hit", { href }, when + what), excerpt(text, patternOf(query))];
  });
  return h("div.hits", null, table([], rows));
}

function results(run, { hits, more }, query) {
  const [said, given] = [hits.filter(({ kind }) => kind !== "given"), hits.filter(({ kind }) => kind === "given")];
  const count = ({ length }) => (length > MOST_HITS || (more && length === MOST_HITS) ? `The first ${MOST_HITS} hits` : plural(length, "hit"));
  const narrow = Math.max(said.length, given.length) > MOST_HITS && " Choose an agent, or add words, to narrow them.";
  return [
    (said.length > 0 || !given.length) && [note(`${count(said)}.`, narrow), hitTable(run, said, query)],
    given.length > 0 && fold(`${count(given)} in inputs, prompts and the names of fields, each where an agent first met it`,
      () => hitTable(run, given, query), !said.length),
  ];
}

async function searchView({ run, route }) {
  const query = (route.q ?? "").trim();
  if (route.by && !run.index.has(route.by)) throw new Error(`There is no agent ${route.by} in this run.`);
  const found = query && (await search(run, query, route.by ?? ""));
  const typed = () => ({ q: document.getElementById("q").value });
  const submit = (event) => { event.preventDefault(); location.hash = here(typed()); };
  return card("Search", null,
    h("form.head", { role: "search", onsubmit: submit },
      h("input", { id: "q", type: "search", value: query, "aria-label": "Words to find", placeholder: "Words to find" }),
      picker("by", ["", ...run.agents], route.by ?? "", ["everyone", ...run.agents], typed), h("button", null, "Search")),
    h("div", { id: "found", "aria-live": "polite" }, found ? results(run, found, query)
      : note("It finds these words, in this order, in speech, events, reasoning, prompts, interviews and explanations.")));
}

/** The hits of the last search must not pass for those of the next. */
function showSearching() {
  document.getElementById("found")?.replaceChildren(h("p.note.working", null, "Searching…"));
}

/** Mark the words wherever `scope` shows them, even across elements, and give the marks. */
function markWords(scope, pattern) {
  const walker = document.createTreeWalker(scope, NodeFilter.SHOW_TEXT);
  const nodes = [];
  let text = "";
  while (walker.nextNode()) {
    const node = walker.currentNode;
    if (!node.length || node.parentElement.closest("svg, select, details:not([open]) > :not(summary)")) continue;
    // Cells and blocks stand apart on screen, though no space lies between them.
    const block = node.parentElement.closest("td, dd, dt, li, p, pre, div, summary");
    if (nodes.length && nodes.at(-1).block !== block) text += " ";
    nodes.push({ node, block, start: text.length, end: text.length + node.length });
    text += node.data;
  }
  const spans = [...text.matchAll(new RegExp(pattern, "giu"))].map(({ index, 0: found }) => [index, index + found.length]);
  // From the end, so that the earlier offsets hold.
  return spans.slice(0, MOST_MARKS).reverse().flatMap(([from, to]) =>
    nodes.filter(({ start, end }) => start < to && end > from).reverse().map(({ node, start }) => {
      if (node.parentElement.matches("mark")) return node.parentElement;
      const part = new Range();
      part.setStart(node, Math.max(0, from - start));
      part.setEnd(node, Math.min(node.length, to - start));
      const mark = h("mark");
      part.surroundContents(mark);
      return mark;
    })).reverse();
}

/** Mark a search hit, and give the mark to scroll to: the one in `place`, if that shows the words. */
async function markHit(page, place, query) {
  const firstMark = (scope) => markWords(scope, patternOf(query))[0];
  const found = place && (await uncover(place, firstMark));
  return found ?? (place ? null : uncover(page, firstMark));
}
