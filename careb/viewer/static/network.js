// The picture of who is linked to whom.

const LINES_UP_TO = 4000;

const hasWords = (timeline) => timeline?.rounds.some((values) => values.some((value) => typeof value === "string"));

/** By title, what can colour the agents: a measure's name, its values in this round and, if they are numbers, all that its scale covers. */
function colourings({ groups, families, display, community, timeline, stateName, state }, round) {
  const start = (timeline?.name === stateName && timeline.start) || [];  // So that the timeline has the same scale.
  return new Map([
    (families.length > 0 || !(community || hasWords(timeline) || state)) && ["family", { name: null, values: groups }],
    community && [display.community, { name: display.community, values: community[round - 1] }],
    hasWords(timeline) && [timeline.name, { name: timeline.name, values: timeline.rounds[round - 1] }],
    state && [stateName, { name: stateName, values: state[round - 1], scale: [...start, ...state.flat()] }],
  ].filter(Boolean));
}

/** A colour for each agent by position, and the legend's entries. */
function paintOf(run, there, { name, values, scale }) {
  const words = (value) => [run.deal(name, value), name === null ? value : `${name} ${value}`];
  const { colour, key } = scale ? colourScale(scale)
    : { colour: (value) => run.deal(name, value), key: sortedLabels(there.map((i) => values[i])).map(words) };
  const named = key.map(([paint, text], i) => [paint, scale && !i ? `${name} ${text}` : text]);
  const gaps = key.length > 0 && there.some((i) => values[i] === null);
  return [(i) => colour(values[i]), [...named, ...(gaps ? [[GREY, name === null ? "no family" : "not recorded"]] : [])]];
}

const hasNumberedCommunities = (run) => run.community?.every((labels) => labels.every((label) => label === null || /^\d\d?$/.test(label)));

/** `ink` is the colour of the links that are not hostile. */
function networkPicture(run, round, colouring, allLinks, ink) {
  const there = present(run, round);
  const [n, shown] = [there.length, new Set(there)];
  const links = allLinks.filter(({ from, to }) => shown.has(from) && shown.has(to));
  const [width, height, margin] = isNarrow() ? [340, 420, 20] : [620, 500, 32];
  const at = run.positions.map(([x, y]) => [margin + x * (width - 2 * margin), margin + y * (height - 2 * margin - 8)]);
  const radius = Math.max(2.5, Math.min(13, (isNarrow() ? 44 : 58) / Math.sqrt(new Set(run.positions.map(String)).size)));
  const [paint, key] = paintOf(run, there, colouring);
  const few = n <= LABELS_UP_TO;
  const numbered = few && hasNumberedCommunities(run);

  const lines = links.slice(0, LINES_UP_TO).map(({ from, to, strength }) => {
    const opacity = ((n > 10 ? 0.14 : 0.4) + 0.5 * Math.abs(strength) ** 3) * (few ? 1 : 0.6);
    const [[x1, y1], [x2, y2]] = [at[from], at[to]];
    const aside = strength < 0 && (Math.abs(x2 - x1) > Math.abs(y2 - y1) ? "translate(0 3)" : "translate(3 0)");  // Clear of a solid line between the same two.
    const line = svg("line", { x1, y1, x2, y2, opacity, transform: aside,
      stroke: strength > 0 ? ink : "var(--bad)", "stroke-width": 0.6 + 1.2 * Math.abs(strength),
      "stroke-dasharray": strength < 0 && "5 4" });
    return { from, to, line, opacity };
  });
  const spotlight = (i) => () => {
    for (const { from, to, line, opacity } of lines) {
      line.setAttribute("opacity", i === null ? opacity : from === i || to === i ? 0.9 : 0.03);
    }
  };
  const dots = there.map((i) => ({ x: at[i][0], y: at[i][1], text: short(run.agents[i]) }));
  const labels = few ? placeLabels(dots, radius, isNarrow() ? 11 : 12, [-8, 0, width + 8, height]) : [];
  const nodes = there.map((i, place) => {
    const [name, [x, y], community, role] = [run.agents[i], at[i], run.community?.[round - 1][i] ?? null, run.roles[i]];
    const about = [name, run.groups[i], role, community !== null && `community ${community}`,
      run.state && `${run.stateName} ${number(run.state[round - 1][i])}`].filter(Boolean).join(", ");
    // Hundreds of Tab stops would bury the rest of the page. The Agent page has a list of names.
    return svg("a", { href: run.href("agent", { agent: name, round }), "aria-label": about, tabindex: !few && -1,
      onmouseenter: spotlight(i), onmouseleave: spotlight(null), onfocus: spotlight(i), onblur: spotlight(null) },
    svg("title", null, about),
    role ? svg("path", { d: `M${x},${y - 1.2 * radius}L${x + 1.2 * radius},${y}L${x},${y + 1.2 * radius}L${x - 1.2 * radius},${y}z`, fill: paint(i), stroke: "var(--ink)", class: "role" })
      : svg("circle", { cx: x, cy: y, r: radius, fill: paint(i), stroke: colouring.scale ? "var(--soft)" : "var(--card)", "stroke-width": radius / (colouring.scale ? 12 : 6) }),
    numbered && svg("text", { x, y: y + 4, "text-anchor": "middle", style: `fill:${inkOn(paint(i))};font-weight:700` }, community),
    labels[place]);
  });
  const roles = [...new Set(there.map((i) => run.roles[i]).filter(Boolean))];
  return [
    svg("svg", { viewBox: `0 0 ${width} ${height}`, role: "group", "aria-label": "The network" }, lines.map(({ line }) => line), nodes),
    colourKey(key),
    roles.length > 0 && h("div.legend", null, `◇ ${short(roles.join(" or "), 60)}`),
    unlabelledNote(labels),
    links.length > LINES_UP_TO && note(`The strongest ${plural(LINES_UP_TO, "link")} of ${links.length} are drawn.`),
  ];
}

/** Links with a strength from -1 to 1. A pair has two if only one of them is hostile, since a mean would hide both feelings. */
function tieLinks(run, round) {
  const closeness = run.closeness(round);
  const pairs = new Map(run.ties.map(([, a, b]) => [`${Math.min(a, b)} ${Math.max(a, b)}`, [a, b]]));
  const both = ([from, to]) => [Math.max, Math.min].map((side) =>
    ({ from, to, strength: (side(0, closeness(from, to) - run.defaultTie) + side(0, closeness(to, from) - run.defaultTie)) / 4 }));
  return [...pairs.values()].flatMap(both)
    .map((link) => ({ ...link, strength: Math.max(-1, Math.min(1, link.strength)) }))
    .filter(({ strength }) => strength)
    .sort((a, b) => Math.abs(b.strength) - Math.abs(a.strength));
}

function eventLinks(run, events) {
  const pairs = new Map();
  for (const { actor, target } of events) {
    if (actor === null || target === null || target === actor) continue;
    const [from, to] = [run.index.get(actor), run.index.get(target)].sort((a, b) => a - b);
    pairs.set(`${from} ${to}`, { from, to, times: (pairs.get(`${from} ${to}`)?.times ?? 0) + 1 });
  }
  const links = [...pairs.values()].sort((a, b) => b.times - a.times);
  return links.map((pair) => ({ ...pair, strength: Math.cbrt(pair.times / links[0].times) }));
}
