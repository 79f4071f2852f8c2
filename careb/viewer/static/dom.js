// Building elements. Text only ever enters the page as text nodes, so nothing that anyone wrote becomes markup.

function fill(element, attributes, children) {
  for (const [key, value] of Object.entries(attributes ?? {})) {
    if (key.startsWith("on")) element.addEventListener(key.slice(2), value);
    else if (value !== null && value !== undefined && value !== false) element.setAttribute(key, value);
  }
  for (const child of children.flat(Infinity)) {
    if (child !== null && child !== undefined && child !== false) element.append(child);
  }
  return element;
}

function h(selector, attributes, ...children) {
  const [tag, ...classes] = selector.split(".");
  const element = fill(document.createElement(tag), attributes, children);
  element.classList.add(...classes);
  return element;
}

const svg = (tag, attributes, ...children) =>
  fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

const note = (...text) => h("p.note", null, text);
const tag = (text, tone) => h(tone ? `span.tag.${tone}` : "span.tag", null, text);
const dot = (colour) => h("span.dot", { style: `background:${colour}` });
/** What stands for a line of a chart, where a dot would be taken for a family's. */
const dash = (colour) => h("span.dash", { style: `background:${colour}` });
const legend = (entries, sign = dot) => h("div.legend", null, entries.map(([colour, text]) => h("span", null, sign(colour), text)));
/** Text in which no line ends within a command's flag. */
const withFlags = (text) => text.split(/(--[a-z-]+)/).map((part, i) => (i % 2 ? h("span.flag", null, part) : part));
const card = (title, extras, ...body) =>
  h("section.card", null, h("div.head", null, h("h2", null, title), extras), body);
const banner = (tone, title, ...text) =>
  h(tone ? `div.banner.${tone}` : "div.banner", { role: "status" }, h("b", null, title), text.length > 0 && h("p", null, text));
/** The element, as a place that an address can name. */
const placed = (at, element) => fill(element, { "data-at": at }, []);
const range = (length) => Array.from({ length }, (_, i) => i);
const plural = (number, noun) => `${number.toLocaleString("en")} ${noun}${number === 1 ? "" : "s"}`;
const isRecord = (value) => value !== null && typeof value === "object" && !Array.isArray(value);
const own = (record, key) => (Object.hasOwn(record ?? {}, key) ? record[key] : undefined);
const short = (text, most = 12) => ([...text].length > most ? `${[...text].slice(0, most - 1).join("")}…` : text);

const fillers = new WeakMap();

/** Its content is made when first opened. */
function fold(summary, make, open = false) {
  const details = h("details", { open: open && "", "data-starts-open": open && "" }, h("summary", null, summary));
  if (open) return fill(details, null, [make()]);
  const content = () => Promise.resolve().then(make).catch((error) => h("p.alert", { role: "alert" }, error.message));
  let filled;
  fillers.set(details, () => (filled ??= content().then((made) => fill(details, null, [made]))));
  details.addEventListener("toggle", fillers.get(details), { once: true });
  return details;
}

/** Open a fold, and wait for its content. */
async function unfold(details) {
  details.open = true;
  await fillers.get(details)?.();
}

/** Open folds, the outer ones first, until `find` gives an element. Only those that lead to it stay open. */
async function uncover(scope, find) {
  const opened = [];
  let found = find(scope);
  const closed = () => [...scope.querySelectorAll("details:not([open])")];
  for (let folds = closed(); folds.length && !found; folds = closed()) {
    for (const details of folds) {
      opened.push(details);
      await unfold(details);
      found = find(details);
      if (found) break;
    }
  }
  for (const details of opened) details.open = Boolean(found) && details.contains(found);
  return found;
}

function table(header, rows, right = []) {
  const cells = (kind, row) =>
    h("tr", null, row.map((cell, i) => h(right.includes(i) ? `${kind}.right` : kind, null, cell)));
  const body = h("tbody", null, rows.map((row) => cells("td", row)));
  return h("div.scroll", null, h(header.length ? "table" : "table.list", null, header.length > 0 && h("thead", null, cells("th", header)), body));
}

/**
 * A table of findings, in groups of { heading, rows }. On a narrow screen each row becomes a block, with its
 * first and last cells on top and the others labelled below, so that nothing is out of sight.
 */
function findings(header, groups, right = []) {
  const cell = (kind) => (content, i) => h(right.includes(i) ? `${kind}.right` : kind, { "data-label": header[i] || null }, content);
  return h("div.scroll", null, h("table.findings", null, h("thead", null, h("tr", null, header.map(cell("th")))),
    groups.map(({ heading, rows }) => h("tbody", null,
      heading && h("tr.group", null, h("th", { colspan: header.length, scope: "rowgroup" }, heading)),
      rows.map((row) => h("tr", null, row.map(cell("td"))))))));
}

/** The same, where the last cell is no conclusion and stays in its place. */
const plainFindings = (...parts) => fill(findings(...parts), { class: "scroll plain" }, []);

function groupBy(items, keyOf) {
  const groups = new Map();
  for (const item of items) {
    if (!groups.has(keyOf(item))) groups.set(keyOf(item), []);
    groups.get(keyOf(item)).push(item);
  }
  return groups;
}

/** Items that share a key, in the order in which the keys first come. */
const grouped = (items, keyOf) => [...groupBy(items, (item) => JSON.stringify(keyOf(item))).values()];

/** Runs agree to nine places, so what is smaller is 0. */
const isZero = (value) => Math.abs(value) < 1e-9;

function placesFor(value) {
  const size = Math.abs(value);
  return Number.isInteger(value) || isZero(value) ? 0 : size >= 100 ? 1 : size >= 1 ? 2 : size >= 0.001 ? 3 : 1 - Math.floor(Math.log10(size));
}

/** Always in decimals, with two digits of a small number. */
function number(value, signed = false, places = placesFor(value)) {
  if (value === null || value === undefined) return "n/a";
  if (typeof value !== "number") return String(value);
  if (isZero(value)) return "0";
  const digits = Number.isInteger(value) ? 0 : places;
  // From its exact value, and a half to the even side, as Python does. Otherwise the terminal and a page would disagree.
  const format = new Intl.NumberFormat("en", { minimumFractionDigits: digits, maximumFractionDigits: digits, roundingMode: "halfEven" });
  return (value < 0 ? "−" : signed ? "+" : "") + format.format(Math.abs(value).toFixed(40));
}

/** `number` for values that stand side by side, with enough digits to tell any two apart and to show their difference. */
function sameDigits(...values) {
  const known = values.filter((value) => typeof value === "number");
  const gaps = known.flatMap((a) => known.map((b) => a - b)).filter((gap) => !isZero(gap));
  const places = Math.max(0, ...known.map(placesFor), ...gaps.map((gap) => Math.ceil(-Math.log10(Math.abs(gap)))));
  return (value, signed = false) => number(value, signed, Math.max(places, isZero(Number(value).toFixed(places)) ? placesFor(value) : 0));
}

const sideBySide = (...values) => values.map((value) => sameDigits(...values)(value));

/** The two ends of a scale, as short as they can be and still differ. */
function scaleEnds(low, high) {
  const brief = (value) => (Math.abs(value) >= 1e5 ? value.toLocaleString("en", { notation: "compact", maximumSignificantDigits: 3 }).replace("-", "−")
    : number(Math.abs(value) >= 1000 ? Math.round(value) : value));
  return low !== high && brief(low) === brief(high) ? sideBySide(low, high) : [brief(low), brief(high)];
}

const level = (value) =>
  h("span.level", { style: `background:${LEVELS[value - 1]};color:${value % 4 === 1 ? "#fff" : "#1c2430"}` }, value);

/** Any JSON value, so that a user's own world and modules need no code here. */
function show(value) {
  if (value === null || value === undefined) return h("span.note", null, "none");
  if (typeof value !== "object") return typeof value === "boolean" ? (value ? "yes" : "no") : number(value);
  const entries = Object.entries(value);
  if (!entries.length) return show(null);
  const brief = entries.every(([, item]) => typeof item !== "object" && String(number(item)).length < 20);
  if (Array.isArray(value)) return brief ? value.map(show).join(", ") : value.map((item) => h("div", null, show(item)));
  if (brief) return entries.map(([key, item], i) => [i ? " · " : "", h("span.note", null, key), "\u00a0", show(item)]);
  return fields(value);
}

const fields = (record) =>
  h("dl", null, Object.entries(record).map(([key, item]) => [h("dt", null, key), h("dd", null, show(item))]));

const addressed = () => Object.fromEntries(new URLSearchParams(location.hash.slice(1)));

/** The parts of an address that name a place on its page: a step by its label, anything else by its `data-at`, and a search hit. */
const PLACE = ["step", "at", "mark"];

/** The address of the present view with some of its parts changed. A place is left behind with its page. */
function here(changes, keep = true) {
  const parts = new URLSearchParams(keep ? location.hash.slice(1) : "");
  for (const key of PLACE) parts.delete(key);
  for (const [key, value] of Object.entries(changes)) {
    if (value === null || value === undefined) parts.delete(key);
    else parts.set(key, value);
  }
  return `#${parts}`;
}

const link = (parts, ...text) => h("a", { href: here(parts, false) }, text);

const toggle = (key, choices, chosen) =>
  h("span.switch", { role: "group", "aria-label": key }, choices.map((choice) =>
    h("a", { href: here({ [key]: choice }), id: `${key}-${choice}`, "aria-current": choice === chosen && "true" }, choice)));

/** `also` gives the other parts of the address that a choice changes. */
function picker(key, choices, chosen, labels = choices, also = () => ({})) {
  const go = (event) => { location.hash = here({ [key]: event.target.value, ...also() }); };
  return h("select", { id: key, "aria-label": key, onchange: go },
    choices.map((value, i) => h("option", { value, selected: value === chosen && "" }, labels[i])));
}
