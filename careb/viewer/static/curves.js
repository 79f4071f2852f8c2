// A sweep's response curves. Each point leads to its runs.

const CURVE_COLOURS = [...SIDES, ...COLOURS.slice(2, 5), COLOURS[1], GREY];
const curveColour = (i) => CURVE_COLOURS[i] ?? nthColour(i);
const pointRuns = ({ arm, metric }) => here({ view: "runs", arm, metric }, false);
/** A swept value is the user's own number, so it keeps the digits that it was given. */
const swept = (x) => x.toLocaleString("en", { maximumSignificantDigits: 6 }).replace("-", "−");

/** Three to six round numbers that cover a range. */
function roundTicks(low, high) {
  if (high - low < 1e-9) return [low];
  const power = 10 ** Math.floor(Math.log10((high - low) / 4));
  const step = power * [1, 2, 5, 10].find((times) => times * power >= (high - low) / 4);
  const first = Math.floor(low / step);
  return range(Math.ceil(high / step) - first + 1).map((i) => (first + i) * step);
}

/** `hrefOf` makes each point a link. The axis also covers the points `scaledTo`, so that neighbours can share it. */
function curveChart(points, caption, { hrefOf, scaledTo = points }) {
  const [width, height, left, right, top, bottom] = [360, 226, 50, 344, 10, 186];
  const { metric, along } = points[0];
  const xs = [...new Set(points.map((point) => point.x))].sort((a, b) => a - b);
  const log = xs[0] > 0 && xs.at(-1) >= 100 * xs[0] && xs[xs.length >> 1] < xs.at(-1) / 4;
  const scale = (from, to, start, end) => (value) => (to > from ? start + ((value - from) / (to - from)) * (end - start) : (start + end) / 2);
  const warp = log ? Math.log : (value) => value;
  const x = (value) => scale(warp(xs[0]), warp(xs.at(-1)), left + 14, right)(warp(value));
  const ends = scaledTo.flatMap(({ mean, low, high }) => [mean, low, high]).filter((value) => value !== null);
  const ticks = ends.length ? roundTicks(Math.min(...ends), Math.max(...ends)) : [];
  const y = scale(ticks[0], ticks.at(-1), bottom, top);
  const labelled = xs.reduce((kept, value) => (kept.length && x(value) - x(kept.at(-1)) < 8 + 6.5 * swept(value).length ? kept : [...kept, value]), []);
  const dense = xs.length > 30;
  const curves = grouped(points, ({ series }) => series);
  const curve = (all, i) => {
    // Curves step a little aside, so that their intervals do not hide one another.
    const at = (point) => x(point.x) + (i - (curves.length - 1) / 2) * (hrefOf ? Math.min(5, 16 / curves.length) : 0);
    const colour = curveColour(i);
    const path = all.map((point, j) => (point.mean === null ? "" : `${j && all[j - 1].mean !== null ? "L" : "M"}${at(point)},${y(point.mean)}`));
    return [svg("path", { d: path.join(""), fill: "none", stroke: colour, "stroke-width": 1.6, "stroke-dasharray": ["none", "5 3", "1.5 3"][i % 3] }),
      all.filter(({ mean }) => mean !== null).map((point) => {
        const label = `${point.arm}: ${metric} ${number(point.mean)} ${point.low === null ? "" : span(point, false)}${point.withheld ? ", withheld" : ""}`;
        return svg(hrefOf ? "a" : "g", hrefOf && { href: hrefOf(point), "aria-label": label }, svg("title", null, label),
          point.low !== null && svg("line", { x1: at(point), x2: at(point), y1: y(point.low), y2: y(point.high), stroke: colour, "stroke-width": 1.4, opacity: dense ? 0.25 : 0.7 }),
          svg("circle", { cx: at(point), cy: y(point.mean), r: dense ? 0.6 : 3.8, fill: point.withheld ? "var(--card)" : colour, stroke: colour, "stroke-width": 1.5 }));
      })];
  };
  return h("figure.chart.curve", null,
    h("figcaption", null, h("span", null, h("b", null, metric), " ", h("span.note", null, caption))),
    svg("svg", { viewBox: `0 0 ${width} ${height}`, role: "group", "aria-label": `${metric} by ${along}` },
      ticks.map((value) => [svg("line", { x1: left, x2: width, y1: y(value), y2: y(value), stroke: "var(--line)" }),
        svg("text", { x: left - 6, y: y(value) + 3.5, "text-anchor": "end" }, swept(Math.abs(value) < 1e-9 ? 0 : value))]),
      labelled.map((value) => svg("text", { x: x(value), y: bottom + 17, "text-anchor": "middle" }, swept(value))),
      svg("text", { x: (left + width) / 2, y: height - 5, "text-anchor": "middle" }, along, log && " (log scale)"),
      curves.map(curve)));
}

function curveCaption(study, points) {
  const cutOffs = [...new Set(points.map((point) => point.cut_off_at))].filter((time) => time !== null);
  return [meaningOf(study, points[0].metric), cutOffs.length > 0 && `, cut off at ${cutOffs.map((time) => number(time)).join(" or ")}`];
}

function curveCards(study) {
  return grouped(study.curves, ({ along, by }) => [along, by]).map((points) => {
    const { along, by } = points[0];
    const byMetric = grouped(points, ({ metric }) => metric);
    const row = (point) => [h("a", { href: pointRuns(point) }, `${along} ${swept(point.x)}`, by && `, ${by} ${point.label}`),
      number(point.mean), span(point, false), pairCount(point), point.withheld && [toned("withheld"), reasonOf(point)]];
    return card(`Response to ${along}`,
      by && legend(grouped(points, ({ series }) => series).map(([{ label }], i) => [curveColour(i), `${by} ${label}`])),
      h("div.charts.wide", null, byMetric.map((some) => curveChart(some, curveCaption(study, some), { hrefOf: pointRuns }))),
      note("Means over seeds, with 95% intervals. Choose a point to see its runs. The points share their seeds, so compare two by their contrast.",
        points.some(({ withheld }) => withheld) && " A hollow point is withheld. The numbers below say why."),
      fold("The numbers", () => findings(["point", "mean", "95% interval", "runs", ""],
        byMetric.map((some) => ({ heading: h("b", null, some[0].metric), rows: some.map(row) })), [1, 2, 3])));
  });
}
