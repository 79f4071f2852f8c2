// Getting data: unpacked from the page in a report, and fetched from the server otherwise.

const embedded = new Map(
  [...document.querySelectorAll("script[data-key]")].map((node) => [JSON.stringify(JSON.parse(node.dataset.key)), node]),
);
const cache = new Map();
// By run, or under "" for the index, the ETag of what the cache holds. The server sends one with every answer.
const etags = new Map();
let renewals = 0;
let connected = true;
const sourceOf = (key) => JSON.parse(key)[1] ?? "";

/** Drop all that was kept of a source once it has changed, so that old and new are never shown together. */
function notice(source, etag) {
  if (etags.has(source) && etags.get(source) !== etag) {
    for (const key of [...cache.keys()]) if (sourceOf(key) === source) cache.delete(key);
    renewals++;
  }
  etags.set(source, etag);
}

async function request(key) {
  if (embedded.size) {
    const bytes = Uint8Array.from(atob(embedded.get(key).textContent), (character) => character.charCodeAt(0));
    return new Response(new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip"))).json();
  }
  const response = await fetch(`/data?${new URLSearchParams({ key })}`).catch(() => null);
  if (connected !== Boolean(response)) [connected, renewals] = [!connected, renewals + 1];
  if (!response) throw new Error("This page cannot be loaded without the server.");
  if (!response.ok) throw new Error("That is no longer there.");
  notice(sourceOf(key), response.headers.get("ETag"));
  const data = await response.json();
  if (data.error) throw new Error(data.error);
  return data;
}

function load(...parts) {
  const key = JSON.stringify(parts);
  if (!cache.has(key)) cache.set(key, request(key).catch((error) => { cache.delete(key); throw error; }));
  return cache.get(key);
}

// A growing run would get a new layout each round, so each agent keeps the place where it was first seen.
const layouts = new Map();

function keptPositions(run) {
  const last = layouts.get(run.id);
  if (!last?.rounds || last.digests.at(-1) !== run.digests[last.rounds]) return run.positions;
  // A newcomer may have been given the place of one who left.
  const moved = new Map(last.positions.map((place, i) => [String(run.positions[i]), place]));
  return run.positions.map((place, i) => last.positions[i] ?? moved.get(String(place)) ?? place);
}

class Run {
  static async open(id) {
    const run = Object.assign(new Run(), await load("run", id), { id });
    run.positions = keptPositions(run);
    layouts.set(id, run);
    run.index = new Map(run.agents.map((name, i) => [name, i]));
    run.families = [...new Set(run.groups.filter((group) => group !== null))];
    run.deal = dealColours(run);
    return run;
  }

  round(number) { return load("round", this.id, number); }

  mind(name) { return load("agent", this.id, this.index.get(name)); }

  /** That of an agent's family. */
  colour(name) { return this.deal(null, this.groups[this.index.get(name)]); }

  /** A function giving one agent's closeness to another after a round, both by position. */
  closeness(round) {
    const levels = new Map();
    for (const [when, from, to, , after] of this.ties) if (when <= round) levels.set(from * this.agents.length + to, after);
    return (from, to) => levels.get(from * this.agents.length + to) ?? this.defaultTie;
  }

  /** A link within a run keeps the run that it is compared with, and the metric that led to it. */
  href(view, parts) {
    const { run, beside, metric } = addressed();
    return here({ view, run: this.id, ...parts, beside: beside === this.id ? run : beside, metric }, false);
  }

  who(name, round, at) {
    if (!this.index.has(name)) return name;
    return h("a.who", { href: this.href("agent", { agent: name, round, at }) }, dot(this.colour(name)), name, roleTag(this, name));
  }
}

const ABSENCES = {
  "file missing": "That run's file is missing. Copy it back, or run the same command again to make it anew.",
  "not started": "That run has not started.",
  "not in this report": "That run is not in this report. A larger --max-mb takes in more runs.",
  damaged: "That run is damaged.",
};

function openListed(index, id) {
  const entry = index.runs.find((run) => run.id === id);
  if (!entry || entry.absent) throw new Error(entry ? ABSENCES[entry.absent] : "There is no such run here.");
  return Run.open(id);
}

const running = () => (embedded.size ? "Running when this report was written" : connected ? "Running" : "Running when last heard of");

const saw = (name) => (event) =>
  event.witnesses === null || event.actor === name || (event.target === name && !event.unheard) || event.witnesses.includes(name);
