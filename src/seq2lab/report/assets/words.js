// The source and the output. Pointing at a piece of the output shows its attention and its runners-up.
// A label with a leading space starts a word; null is the end token, and "" the first bytes of a character.

const LISTED_SOURCES = 5;

const sign = (text) => make("i.sign", text);

// Letters that go on with a word. Punctuation and Chinese follow without a space anyway.
const CONTINUES = /^(?![\p{scx=Han}\p{scx=Hiragana}\p{scx=Katakana}])[\p{L}\p{M}\p{N}]/u;

/** A token on its own. */
function tokenName(label) {
  if (label === null) return sign("‹end›");
  if (label === "") return sign("‹byte›");
  if (!label.trim()) return sign("‹space›");
  return make("bdi", CONTINUES.test(label) && sign("…"), label.trim());
}

/** Write `labels` as running text in `paragraph`, and return a span for each. */
function writePieces(paragraph, labels, text, language) {
  const shown = (label) =>
    label === null ? sign("‹end›") : label.trim() ? label.replace(/^ /, "") : sign("·");
  const pieces = labels.map((label) => make("span.piece", shown(label)));
  const spaced = (place) => labels[place] === null || labels[place].startsWith(" ");
  // The direction must come from the sentence, whose first letter may be none of ours.
  Object.assign(fill(paragraph, text), { dir: "auto", lang: language });
  paragraph.dir = getComputedStyle(paragraph).direction;
  fill(
    paragraph,
    pieces.map((piece, place) => [spaced(place) && " ", piece]),
  );
  return pieces;
}

function shareLine(label, share, written = false) {
  const name = make("span", tokenName(label));
  name.title = name.textContent;
  return make(
    written ? "div.share.written" : "div.share",
    name,
    bar(share),
    make("span.number", percent(share)),
  );
}

function showAttention(sourcePieces, labels, weights) {
  if (!weights) {
    fill(byId("looked-at"), make("p.faint", "This model has no attention, so no source word lights up."));
    return;
  }
  sourcePieces.forEach((piece, place) => piece.style.setProperty("--weight", weights[place]));
  const heaviest = [...weights.keys()].sort((a, b) => weights[b] - weights[a]).slice(0, LISTED_SOURCES);
  fill(
    byId("looked-at"),
    heaviest.map((place) => shareLine(labels[place], weights[place])),
  );
}

function showWords(sentence, beam) {
  const sourcePieces = writePieces(byId("source"), sentence.source, sentence.text, record.source_lang);
  const pieces = writePieces(
    byId("output"),
    beam.output.map((token) => token.label),
    beam.text,
    record.target_lang,
  );

  function pointAt(place) {
    pieces.forEach((piece, other) => {
      piece.classList.toggle("pointed", other === place);
      piece.tabIndex = other === place ? 0 : -1;
    });
    const token = beam.output[place];
    showAttention(sourcePieces, sentence.source, token.attention);
    const all = [token, ...token.runners_up].sort((a, b) => b.probability - a.probability);
    fill(
      byId("rivals"),
      all.map((each) => shareLine(each.label, each.probability, each === token)),
    );
  }

  pieces.forEach((piece, place) => {
    piece.setAttribute("role", "button");
    piece.style.setProperty("--probability", beam.output[place].probability);
    piece.onpointerenter = piece.onfocus = piece.onclick = () => pointAt(place);
    // A click takes no focus, so that the arrow keys go on stepping the search.
    piece.onmousedown = (event) => event.preventDefault();
    piece.onkeydown = (event) => {
      const forward = byId("output").dir === "rtl" ? -1 : 1;
      const move = { ArrowRight: forward, ArrowLeft: -forward }[event.key];
      if (!move || event.altKey || event.metaKey) return;
      event.preventDefault();
      pieces[place + move]?.focus();
    };
  });
  pointAt(0);
}
