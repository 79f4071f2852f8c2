// Colours. Each is dealt once for a run, so that it has one meaning in every round and on every page.

// Okabe and Ito's seven, which stay distinct under colour blindness, and then nine that are far from those.
const COLOURS = ["#0072B2", "#E69F00", "#009E73", "#CC79A7", "#56B4E9", "#D55E00", "#F0E442",
  "#882255", "#7B52D6", "#7A8B14", "#8C5A2B", "#8FE0B8", "#FF9D9A", "#14595C", "#E0219E", "#C4B5FD"];
const GREY = "#9aa5b1";
const LEVELS = ["#D55E00", "#F3C09A", "#EDEFF2", "#A6CEE8", "#0072B2"];

/** The deck never runs out: the golden angle brings no hue round again. */
const nthColour = (i) => COLOURS[i] ?? `oklch(${[0.5, 0.65, 0.8][i % 3]} 0.12 ${((i * 137.508) % 360).toFixed(2)})`;

/** A function that gives each value of a kind its own colour. They are dealt as they first came, so a new round changes none. */
function dealColours(run) {
  const dealt = new Map();
  const deal = (kind, value) => {
    if (value === null || value === undefined) return GREY;
    const key = `${kind}\n${value}`;
    if (!dealt.has(key)) dealt.set(key, nthColour(dealt.size));
    return dealt.get(key);
  };
  const grids = [[run.display.community, run.community], hasWords(run.timeline) && [run.timeline.name, run.timeline.rounds]].filter((grid) => grid?.[1]);
  const arrivals = groupBy(range(run.agents.length), (i) => Math.max(1, passage(run, "join", run.agents[i])?.round ?? 1));
  for (let round = 1; round <= Math.max(1, run.rounds); round++) {
    for (const i of arrivals.get(round) ?? []) deal(null, run.groups[i]);
    for (const [name, grid] of grids) for (const value of sortedLabels(grid[round - 1] ?? [])) deal(name, value);
  }
  return deal;
}

/** The distinct ones, with 2 before 10. */
const sortedLabels = (values) => [...new Set(values.filter((value) => value !== null).map(String))].sort(byLabel);
const byLabel = new Intl.Collator("en", { numeric: true }).compare;

/** One scale for all the numbers given, so that a colour means the same in every round. */
function colourScale(values) {
  const known = values.filter((value) => value !== null);
  const [low, high] = [known.reduce((a, b) => Math.min(a, b), Infinity), known.reduce((a, b) => Math.max(a, b), -Infinity)];
  const mix = (colour, share, other) => `color-mix(in oklab, ${colour} ${Math.round(100 * share)}%, ${other})`;
  const twoSided = low < 0 && high > 0;
  const colour = (value) => (value === null ? GREY
    : twoSided ? mix(value > 0 ? "#0072B2" : "#D55E00", Math.abs(value) / Math.max(-low, high), "#DDD9CE")
      : mix("#0072B2", (value - low) / (high - low || 1), "#F0E442"));
  const ticks = known.length ? [...new Set([low, ...(twoSided ? [0] : []), high])] : [];
  return { colour, key: ticks.map((value) => [colour(value), value ? scaleEnds(low, high)[value === low ? 0 : 1] : "0"]) };
}

/** The pale colour of one part of the run's plans. */
const partColour = (run, part) => `color-mix(in srgb, ${nthColour(run.planParts.indexOf(part))} 40%, #fff)`;

/** Dark words on a light colour, and white on the others. */
const inkOn = (colour) => ([1, 4, 6, 11, 12, 15].includes(COLOURS.indexOf(colour)) || colour.startsWith("oklch(0.8") ? "#1c2430" : "#fff");

const MOST_IN_LEGEND = 24;
const colourKey = (entries) => (entries.length <= MOST_IN_LEGEND ? legend(entries) : fold(plural(entries.length, "colour"), () => paged(entries, (some) => legend(some))));
