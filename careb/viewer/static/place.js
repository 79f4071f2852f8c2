// Keeping the reader's place when a page is drawn again: open folds, the focus, what was being typed, and where Back leads.

// The folds that the reader has opened or closed. One that a round lacks is remembered for the next.
let chosenFolds = new Map();

/** Elements by a name that holds from round to round: their card, step and own words, without any count. */
function byName(root, selector) {
  const words = (node) => (node?.textContent ?? "").replace(/[\d.,]+|s\b/g, "").trim();
  const ownWords = (element) => (element.matches("details") ? words(element.firstChild.firstChild)
    : element.matches("summary") ? words(element.firstChild) : element.getAttribute("aria-label")?.replace(/\d+/g, "") ?? words(element));
  const nameOf = (element) => [element.tagName, words(element.closest(".card")?.querySelector("h2")),
    words(element.closest(".act")?.querySelector("b")), ownWords(element)];
  return new Map(grouped([...root.querySelectorAll(selector)], nameOf).flatMap((alike) =>
    alike.map((element, i) => [JSON.stringify([nameOf(element), i]), element])));
}

function rememberFolds(root) {
  for (const [name, details] of byName(root, "details")) {
    if (chosenFolds.has(name) || details.open !== details.hasAttribute("data-starts-open")) chosenFolds.set(name, details.open);
  }
}

async function restoreFolds(root) {
  const due = () => [...byName(root, "details")].filter(([name, details]) => chosenFolds.get(name) === !details.open);
  // An opened fold may hold others.
  for (let folds = due(); folds.length; folds = due()) {
    await Promise.all(folds.map(([, details]) => (details.open ? details.removeAttribute("open") : unfold(details))));
  }
}

/** A function that puts the focus back once `root` has been filled anew. It says whether it could. */
function holdFocus(root) {
  const held = document.activeElement;
  const alike = held && !held.id && root.contains(held) && held.localName;
  const name = alike && [...byName(root, alike)].find(([, element]) => element === held)?.[0];
  return () => {
    const again = held?.id ? document.getElementById(held.id) : name && byName(root, alike).get(name);
    again?.focus?.({ preventScroll: true });
    return Boolean(again);
  };
}

/** A function that puts back what was typed in the search box, and the caret. */
function holdTyping() {
  const { value, selectionStart, selectionEnd } = document.getElementById("q") ?? {};
  return () => {
    const box = document.getElementById("q");
    if (!box || value === undefined) return;
    box.value = value;
    box.setSelectionRange(selectionStart, selectionEnd);
  };
}

// By entry of the browser's history, how its page was left.
const leftPages = new Map();
let shownEntry;

/** Note how the page in `root` is being left. If Back or Forward leads to one that was left before, give that. */
function changeEntry(root) {
  if (!history.state) history.replaceState({ entry: Math.random() }, "");
  if (history.state.entry === shownEntry) return null;
  rememberFolds(root);
  leftPages.set(shownEntry, { top: scrollY, folds: new Map(chosenFolds), refocus: holdFocus(root) });
  shownEntry = history.state.entry;
  return leftPages.get(shownEntry);
}

/** Whether a picker's list is open, which a new page would close. An older browser can only tell that it has the focus. */
const isChoosing = () => Boolean(document.querySelector(CSS.supports("selector(:open)") ? "select:open" : "select:focus"));

/** Whether the arrow keys are needed to scroll what has the focus. */
const scrollsSideways = (element) => [element.closest(".scroll, pre")].some((box) => box && box.scrollWidth > box.clientWidth);
