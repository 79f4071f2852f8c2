// Two runs side by side, from where they first differ.

/** The other run, and the first round whose digest differs; -1 if none does. */
async function partner(index, run, route) {
  const others = index.runs.filter((other) => other.id !== run.id && !other.absent);
  const own = index.runs.find((other) => other.id === run.id);
  const chosen = others.find((other) => other.id === route.beside) ?? others.find((other) => other.pair === own.pair) ?? others[0];
  if (!chosen) throw new Error("There is no other run here. Open two at once: careb view FORK PARENT");
  const other = await Run.open(chosen.id);
  return { others, other, first: run.digests.slice(0, other.digests.length).findIndex((digest, i) => digest !== other.digests[i]) };
}

async function compareView({ index, run, round, route }) {
  const { others, other, first } = await partner(index, run, route);
  const both = [run, other];
  const events = await Promise.all(both.map(async (side) => (round <= side.rounds ? (await side.round(round)).events : [])));
  const key = (event) => JSON.stringify([event.actor, event.text, event.quote]);
  const sides = both.map((side, i) => {
    const shared = new Set(events[1 - i].map(key));
    const start = events[i].findIndex((event) => !shared.has(key(event)));
    const list = (some) => paged(some, (page) => h("ol.events", null, page.map((event) => eventItem(side, round, event, !shared.has(key(event))))));
    const same = start < 0 ? events[i] : events[i].slice(0, start);
    return card([dot(i ? "var(--bad)" : "var(--good)"), side.origin], h("a", { href: side.href("society", { round }) }, "Open"),
      same.length > 0 && fold(`${plural(same.length, "event")} that both have`, () => list(same)),
      start < 0 ? note(round > side.rounds ? "It has no such round." : "Nothing here is missing from the other.") : list(events[i].slice(start)));
  });
  const where = first < 0 ? "They are the same in every round that both have."
    : first === 0 ? "They differ from the start, in their people or their ties."
      : ["They first differ in ", h("a", { href: here({ round: first }) }, `round ${first}`), ": in events, measures or ties."];
  const charts = Object.keys(run.charts).filter((name) => Object.hasOwn(other.charts, name)).map((name) =>
    lineChart(name, [{ values: run.charts[name] }, { values: other.charts[name], colour: "var(--bad)", dashed: true }], round));
  return [
    h("div.head", null, h("div", null, h("h1", null, "Side by side"), h("p", null, where)),
      picker("beside", others.map(({ id }) => id), other.id, others.map(({ label }) => label))),
    charts.length > 0 && card("Over time", legend([["var(--good)", run.id], ["var(--bad)", `${other.id} (dashed)`]]), h("div.charts", null, charts)),
    h("div.two", null, sides),
  ];
}
