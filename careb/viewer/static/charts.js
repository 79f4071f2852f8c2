// Small charts over rounds. A click goes to that round.

/** Whether a value has no neighbour to be joined to. */
const standsAlone = (values, i) => values[i] !== null && (values[i - 1] ?? values[i + 1] ?? null) === null;

function lineChart(title, lines, round, { bounds, from = 1, stepped = false, marks = [], size = [290, 104], caption, meaning } = {}) {
  const [[width, height], left, top] = [size, 40, 8];
  const bottom = height - 18;
  const known = lines.flatMap((line) => line.values).filter((value) => value !== null);
  const [low, high] = bounds ?? [known.reduce((a, b) => Math.min(a, b), Infinity), known.reduce((a, b) => Math.max(a, b), -Infinity)];
  const last = Math.max(...lines.map((line) => line.values.length)) + from - 1;
  const x = (at) => left + (last > from ? (at - from) / (last - from) : 1) * (width - left - 4);
  const y = (value) => (high - low > 1e-12 ? bottom - ((value - low) / (high - low)) * (bottom - top) : (top + bottom) / 2);
  const path = (values) => values.map((value, i) => {
    if (value === null) return "";
    if (!i || values[i - 1] === null) return `M${x(i + from)},${y(value)}h0.01`;
    return stepped ? `H${x(i + from)}V${y(value)}` : `L${x(i + from)},${y(value)}`;
  }).join("");
  const go = (event) => {
    const box = event.currentTarget.getBoundingClientRect();
    const share = (((event.clientX - box.left) / box.width) * width - left) / (width - left - 4);
    location.hash = here({ round: Math.max(1, Math.min(last, Math.round(from + share * (last - from)))) });
  };
  const now = lines.map((line) => line.values[round - from] ?? null);
  return h("figure.chart", null,
    h("figcaption", null, h("span", null, title, meaning && h("span.note", null, ` ${meaning}`)),
      h("b", null, caption ?? sideBySide(...now).join(" / "))),
    svg("svg", { viewBox: `0 0 ${width} ${height}`, role: "img", "aria-label": `${title} by round`, onclick: go },
      known.length > 0 && [...new Set([low, high])].map((value, end) => [
        svg("line", { x1: left, x2: width - 4, y1: y(value), y2: y(value), stroke: "var(--line)" }),
        svg("text", { x: left - 5, y: y(value) + 3, "text-anchor": "end", "font-size": 9.5 }, scaleEnds(low, high)[end]),
      ]),
      last > from && svg("text", { x: left, y: height - 4, "font-size": 9.5 }, from),
      svg("text", { x: width - 4, y: height - 4, "text-anchor": "end", "font-size": 9.5 }, `round ${last}`),
      marks.map((mark) => chartMark(mark, x, last, top - 4, bottom + 4)),
      svg("line", { x1: x(round), x2: x(round), y1: top - 4, y2: bottom + 4, stroke: "var(--soft)", "stroke-dasharray": "2 3" }),
      lines.map(({ values, colour = "var(--good)", dashed, thin, name, nudge }, i) => [
        svg("path", { d: path(values), transform: nudge ? `translate(0 ${nudge})` : null, fill: "none", stroke: colour, "stroke-width": thin ? (lines.length > 40 ? 1 : 1.5) : 1.8, "stroke-linecap": "round",
          "stroke-linejoin": "round", "stroke-dasharray": dashed && "4 4" }, name && svg("title", null, name)),
        values.map((value, at) => standsAlone(values, at) && (thin || at + from !== round)
          && svg("circle", { cx: x(at + from), cy: y(value), r: thin ? 4 : 2.2, fill: colour, class: "alone" }, name && svg("title", null, name))),
        !thin && now[i] !== null && svg("circle", { cx: x(round), cy: y(now[i]), r: 3.2, fill: colour }),
      ])));
}

const MARK_COLOURS = { change: "#E69F00", shock: "#D55E00", fork: "#CC79A7" };

/** A scheduled change, a shock or a fork: a line where it begins, and a band for as long as a passing change lasts. */
function chartMark({ kind, round, until, text }, x, last, top, bottom) {
  const colour = MARK_COLOURS[kind];
  return svg("g", { class: `mark ${kind}` }, svg("title", null, text),
    until > round && svg("rect", { x: x(round), width: x(Math.min(until, last)) - x(round), y: top, height: bottom - top, fill: colour, opacity: 0.16 }),
    svg("line", { x1: x(round), x2: x(round), y1: top, y2: bottom, stroke: colour, "stroke-width": 1.4 }),
    svg("path", { d: `M${x(round) - 3.5},${top - 4}h7l-3.5,5z`, fill: colour }));
}

const markInWords = ({ kind, text }) => [h("span.pin", { style: `background:${MARK_COLOURS[kind]}` }), text];

function markLegend(marks) {
  const list = () => h("div.legend", null, marks.map((mark) => h("span", null, markInWords(mark))));
  return marks.length > 6 ? fold(plural(marks.length, "marked change"), list) : marks.length > 0 && list();
}

const chartGrid = (run, series, round) => h("div.charts", null, Object.entries(series).map(([name, values]) =>
  lineChart(name, [{ values }], round, { marks: run.marks, meaning: own(run.meanings, name) })));

/** One interval against zero, on a scale shared with its neighbours. */
function interval(row, reach, clear, tone = "good") {
  const x = (value) => 120 + (value / (reach || 1)) * 112;
  const colour = clear ? `var(--${tone})` : "var(--soft)";
  return svg("svg", { viewBox: "0 0 240 22", class: "forest", "aria-hidden": "true" },
    svg("line", { x1: 120, x2: 120, y1: -6, y2: 28, stroke: "var(--soft)", opacity: 0.5 }),
    row.low !== null && svg("line", { x1: x(row.low), x2: x(row.high), y1: 11, y2: 11, stroke: colour, "stroke-width": 2 }),
    row.mean !== null && svg("circle", { cx: x(row.mean), cy: 11, r: 4, fill: clear ? colour : "var(--card)", stroke: colour, "stroke-width": 1.5 }));
}

const isEmptyPlan = (plan) => isRecord(plan) && Object.values(plan).every((share) => share === 0);

function planBar(run, plan) {
  if (isEmptyPlan(plan)) return show(null);
  const shares = Object.entries(plan);
  const label = shares.map(([name, share]) => `${name} ${Math.round(100 * share)}%`).join(", ");
  return h("span.plan", { title: label, role: "img", "aria-label": label }, shares.map(([name, share]) =>
    h("span", { style: `width:${100 * share}%;background:${partColour(run, name)}` }, share > 0.14 && Math.round(100 * share))));
}
