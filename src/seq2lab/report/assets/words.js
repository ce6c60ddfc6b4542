// The source and the output. Pointing at a piece of the output shows its attention and its runners-up.
// A label with a leading space starts a word; null is the end token, and "" the first bytes of a character.

const LISTED_SOURCES = 5;

const COPIED = 0.5; // of a token's probability, from which on it counts as copied
const FORBIDDEN = { min_length: "too early", no_repeat_ngram: "a repeat" };
const NO_ATTENTION = "This model has no attention, so nothing lights up.";

const sign = (text) => make("i.sign", text);

// Letters go on with a word. Punctuation and Chinese follow without a space anyway, and so do symbols.
const UNSPACED = /^ ?[\p{scx=Han}\p{scx=Hiragana}\p{scx=Katakana}]/u;
const continues = (label) =>
  record.source_kind !== "symbols" && /^[\p{L}\p{M}\p{N}]/u.test(label) && !UNSPACED.test(label);

/** A token on its own. */
function tokenName(label) {
  if (label === null) return sign("‹end›");
  if (label === "") return sign("‹byte›");
  if (!label.trim()) return sign("‹space›");
  return make("bdi", continues(label) && sign("…"), label.trim());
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
  fill(paragraph, pieces.map((piece, place) => [spaced(place) && " ", piece]));
  return pieces;
}

function shareLine(name, share, kind = "plain") {
  name = make("span", name);
  name.title = name.textContent;
  return make(`div.share.${kind}`, name, bar(share), make("span.number", percent(share)));
}

/** Show the source, and return a function that lights it with a token's weights. */
function showSource(sentence) {
  const source = byId("source");
  showIn("cut", sentence.cut && " (only the start, which is all that the model reads)");
  if (sentence.picture) {
    const picture = pictureOf(sentence);
    const frame = make("div.picture", picture);
    picture.onload = () => frame.style.setProperty("--aspect", picture.naturalWidth / picture.naturalHeight);
    fill(source, frame);
    return (weights) => fill(frame, picture, overlay(weights));
  }
  const pieces = writePieces(source, sentence.source, sentence.text, record.source_lang);
  return (weights, heaviest) => {
    // The root makes a weak weight visible. A document's weights lack the positions that have hardly any.
    pieces.forEach((piece, place) => piece.style.setProperty("--weight", Math.sqrt(weights[place] ?? 0)));
    const { offsetTop, offsetHeight } = pieces[heaviest];
    const fromTop = offsetTop - source.scrollTop;
    if (fromTop < 0 || fromTop + offsetHeight > source.clientHeight) {
      source.scrollTop = offsetTop - source.clientHeight / 2;
    }
  };
}

function showAttention(light, labels, { attention: weights, gate, copied }) {
  const shares = Object.entries({ Copied: copied, Gate: gate }).filter(([, share]) => share !== undefined);
  showIn("shares", shares.map(([name, share]) => shareLine(name, share, name.toLowerCase())));
  if (!weights) return showIn("looked-at", make("p.faint", NO_ATTENTION));
  const heaviest = Object.keys(weights).sort((a, b) => weights[b] - weights[a]);
  light(weights, heaviest[0]);
  const line = (place) => shareLine(tokenName(labels[place]), weights[place]);
  showIn("looked-at", heaviest.slice(0, LISTED_SOURCES).map(line));
}

function rivalLine({ label, probability, forbidden_by }, isWritten) {
  if (!forbidden_by) return shareLine(tokenName(label), probability, isWritten ? "written" : "plain");
  const why = make("span.sign", FORBIDDEN[forbidden_by]);
  return make("div.share", make("s", tokenName(label)), why, make("span.number", percent(probability)));
}

function showLegend(output) {
  const tokens = output.slice(0, -1);
  const copied = tokens.filter((token) => token.copied >= COPIED).length;
  showIn(
    "words-legend",
    "copied" in output[0] && [
      make("span.piece.copied", "Green"),
      ` marks the ${copied} of ${count(tokens.length, "token")} whose probability came mostly from copying. `,
    ],
    "gate" in output[0] && "The gate is the share of the context that the decoder let through. ",
    output.some((token) => token.runners_up.some((each) => each.forbidden_by)) &&
      "A token that is struck out was forbidden by a constraint of the search.",
  );
}

/** The attention of a whole output at a glance: the source across, and the output down. */
function showMatrix(sentence, beam) {
  // Of a document's weights the record has only the heaviest.
  byId("map").hidden = Boolean(sentence.picture) || !beam.output[0].attention || record.source_kind === "documents";
  if (byId("map").hidden) return;
  const cell = (weight) =>
    Object.assign(styled(make("td"), { "--weight": weight }), { title: percent(weight) });
  const heading = (label) => make("th", make("span", tokenName(label)));
  const head = sentence.source.map(heading);
  const rows = beam.output.map((token) => make("tr", heading(token.label), token.attention.map(cell)));
  showIn("matrix", make("table", make("thead", make("tr", make("td"), head)), make("tbody", rows)));
}

function showWords(sentence, beam) {
  const hadFocus = byId("output").contains(document.activeElement);
  const light = showSource(sentence);
  const labels = beam.output.map((token) => token.label);
  const pieces = writePieces(byId("output"), labels, beam.text, record.target_lang);

  function pointAt(place) {
    pieces.forEach((piece, other) => {
      piece.classList.toggle("pointed", other === place);
      piece.tabIndex = other === place ? 0 : -1;
    });
    const token = beam.output[place];
    showAttention(light, sentence.source, token);
    const all = [token, ...token.runners_up].sort((a, b) => b.probability - a.probability);
    showIn("rivals", all.map((each) => rivalLine(each, each === token)));
  }

  pieces.forEach((piece, place) => {
    piece.setAttribute("role", "button");
    piece.classList.toggle("copied", labels[place] !== null && beam.output[place].copied >= COPIED);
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
  if (hadFocus) pieces[0].focus();
  showLegend(beam.output);
  showMatrix(sentence, beam);
  showGallery(sentence, beam);
}
