// Searching speech and reasoning. Agents are read one at a time, and only until there are enough hits.

const MOST_HITS = 200;
const texts = (value) => (typeof value === "string" ? [value] : value && typeof value === "object" ? Object.values(value).flatMap(texts) : []);

function excerpt(text, pattern) {
  const { index, 0: found } = pattern.exec(text);
  const [from, to] = [Math.max(0, index - 120), index + found.length];
  return [from > 0 && "…", text.slice(from, index), h("mark", null, found), text.slice(to, to + 160), text.length > to + 160 && "…"];
}

async function searchView({ run, route }) {
  const query = (route.q ?? "").trim();
  const pattern = new RegExp(query.replace(/[.*+?^${}()|[\]\\]/g, "\\$&"), "iu");
  const hits = [];
  for (const name of query ? run.agents.filter((agent) => !route.by || agent === route.by) : []) {
    if (hits.length > MOST_HITS) break;
    (await run.mind(name)).rounds.forEach((steps, i) => {
      for (const step of steps) {
        const said = [...texts(step.output), ...step.calls.flatMap((call) => [call.reasoning, call.status !== "ok" ? call.reply : ""])];
        const text = said.find((candidate) => pattern.test(candidate));
        if (text) hits.push({ name, round: i + 1, step: step.step, text });
      }
    });
  }
  const submit = (event) => { event.preventDefault(); location.hash = here({ q: document.getElementById("q").value }); };
  return card("Search speech and reasoning", null,
    h("form.head", { role: "search", onsubmit: submit },
      h("input", { id: "q", type: "search", value: query, "aria-label": "Words to find", placeholder: "Words to find", style: "flex:1" }),
      picker("by", ["", ...run.agents], route.by ?? "", ["everyone", ...run.agents]), h("button", null, "Search")),
    query && note(hits.length > MOST_HITS ? `The first ${MOST_HITS} hits. Choose an agent, or add words, to narrow them.` : `${plural(hits.length, "hit")}.`),
    table([], hits.slice(0, MOST_HITS).map(({ name, round, step, text }) => [run.who(name, round),
      h("a", { href: run.href("agent", { agent: name, round, step }), style: "white-space:nowrap" }, `round ${round}, ${step}`), excerpt(text, pattern)])));
}
