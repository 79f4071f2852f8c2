// Posts with their answers, for a world whose display names a thread.

const isFolded = (run, event) => run.display.folded.includes(event.kind);
const threadKey = (run, event, part) => (run.display.thread && isRecord(event.data) && Object.hasOwn(event.data, run.display.thread[part])
  && event.data[run.display.thread[part]] !== null ? String(event.data[run.display.thread[part]]) : null);
const idOf = (run, event) => threadKey(run, event, 0);
const parentOf = (run, event) => threadKey(run, event, 1);

/** By id, the posts of one round's piece: its own, and the earlier ones that it answers. */
const postsIn = (run, { events, earlier }) =>
  new Map([...earlier, ...events].filter((event) => idOf(run, event) !== null).map((post) => [idOf(run, post), post]));

/** Answers with words are listed. Those without, such as likes, are counted by their text. */
function threadItem(run, round, post, answers) {
  const open = answers.filter((event) => !isFolded(run, event));
  const tallies = [...groupBy(open.filter((event) => !event.quote && !event.hidden), (event) => event.text)].sort(([, a], [, b]) => b[0].favour - a[0].favour);
  const folded = groupBy(answers.filter((event) => isFolded(run, event)), (event) => event.kind);
  return h("article.post", { "data-at": post.round === undefined && `event-${post.place}` },
    h("div.head", null, h("span", null, post.actor !== null && run.who(post.actor, round), " ", h("span.note", null, post.text), eventTags(post)),
      post.round !== undefined && h("a.note", { href: here({ round: post.round || 1 }) }, `in round ${post.round}`)),
    post.quote && h("div.speech", { dir: "auto" }, post.quote),
    tallies.map(([text, same]) => h("div.tally", null, tag(same.length, { 1: "good", "-1": "bad" }[same[0].favour]),
      h("div", null, h("span.note", null, `${text}: `), nameList(run, same.map((event) => event.actor), round)))),
    h("div.answers", null, eventList(run, round, open.filter((event) => event.quote || event.hidden))),
    [...folded].map(([kind, same]) => fold(`${same.length.toLocaleString("en")} × ${kind}`, () => eventList(run, round, same))));
}

/** The card of posts, or null; and the round's events that it does not tell. */
function threads(run, round, piece) {
  const posts = postsIn(run, piece);
  const answers = groupBy(piece.events.filter((event) => posts.has(parentOf(run, event))), (event) => parentOf(run, event));
  const all = [...posts].map(([id, post]) => {
    const open = (answers.get(id) ?? []).filter((event) => !isFolded(run, event));
    return { id, post, open, favour: open.filter((event) => event.favour > 0).length };
  });
  const shown = all.filter(({ post, open }) => open.length || (post.round === undefined && !posts.has(parentOf(run, post)) && !isFolded(run, post)))
    .sort((a, b) => b.favour - a.favour || b.open.length - a.open.length);
  const told = new Set(shown.flatMap(({ post, open }) => [post, ...open]));
  const list = (some) => h("div.posts", null, some.map(({ id, post }) => threadItem(run, round, post, answers.get(id) ?? [])));
  return [shown.length > 0 && card("Posts", h("span.note", null, "With this round's answers, by how many were in favour"), paged(shown, list)),
    piece.events.filter((event) => !told.has(event))];
}

const postQuote = (run, round, post) =>
  h("div.quoted", null, post.actor !== null && run.who(post.actor, round), " ", h("span", { dir: "auto" }, post.quote || post.text));

/** The posts that an agent answered as it took a step, each with what it did. Only its events tell, and never the words of its answer. */
function answeredPosts(run, piece, name, step) {
  const posts = postsIn(run, piece);
  const deeds = step.input.before ? [] : piece.events.filter((event) => event.actor === name && event.batch === step.batch && !isFolded(run, event));
  return deeds.filter((deed) => posts.has(parentOf(run, deed))).map((deed) => ({ id: parentOf(run, deed), deed, post: posts.get(parentOf(run, deed)) }));
}

/** Whether a field has an entry for each of these posts and no other, as a ballot does. */
const isBallot = (value, answered) =>
  isRecord(value) && answered.length > 0 && String(Object.keys(value).sort()) === String(answered.map(({ id }) => id).sort());

const answeredPost = (run, round, { deed, post }, given) => h("div", null,
  tag(deed.text, { 1: "good", "-1": "bad" }[deed.favour]), given !== undefined && [" ", h("span.note", null, show(given))], postQuote(run, round, post));
