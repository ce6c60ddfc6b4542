// Sources and their outputs, as cards that are made a few at a time.

const VERDICTS = {
  right: { colour: "green", meaning: "The output is the reference." },
  "search error": {
    colour: "orange",
    meaning: "The output is wrong, and the beam missed one that the model scores higher. That may be wrong too.",
  },
  "model error": {
    colour: "violet",
    meaning:
      "The output is proven to be the model’s favourite, and is not the reference. It may be a fair paraphrase.",
  },
  undecided: {
    colour: "plain",
    meaning: "Nothing better was found, but exact search ran out of budget before a proof.",
  },
};

const segmenter = new Intl.Segmenter("en", { granularity: "word" });
const wordsOf = (text) => Array.from(segmenter.segment(text), (part) => part.segment);

/** `text`, marked from the first to the last word in which it differs from `other`. */
function markedAgainst(text, other) {
  const [ours, theirs] = [wordsOf(text), wordsOf(other)];
  const shared = Math.min(ours.length, theirs.length);
  let [head, tail] = [0, 0];
  while (head < shared && ours[head] === theirs[head]) head++;
  while (head + tail < shared && ours.at(-1 - tail) === theirs.at(-1 - tail)) tail++;
  const part = (start, stop) => ours.slice(start, stop).join("");
  const end = ours.length - tail;
  return text && [part(0, head), make("mark", part(head, end)), part(end)];
}

/** A line of a card: its name, a text in the source's or the target's language, and perhaps a score. */
function cardLine(name, text, score) {
  const shown = text ? quoted(text) : make("span.faint", "(empty)");
  shown.lang = (name === "Source" ? record.source_lang : record.target_lang).replace("_", "-");
  const figure = score !== undefined && fixed(score, 3);
  return [make("dt", name), make("dd", shown), make("dd.number.faint", figure)];
}

function sourceLine({ source, picture }) {
  const [name, text, score] = cardLine("Source", source);
  if (picture) text.prepend(Object.assign(make("img.thumbnail"), { src: picture, alt: "" }));
  return [name, text, score];
}

function lostAt({ reference_lost_at: step, reference_lost_token: token }) {
  const where = token === "</s>" ? "on its end token" : "where it is marked";
  return step !== null && ` The reference fell out of the beam at step ${step}, ${where}.`;
}

/** The reference, with a mark on the token at which it fell out of the beam. */
function markedWhereLost({ reference, reference_lost_after: before, reference_lost_token: token }) {
  if (before === null || token === "</s>") return reference;
  // Only visible characters are counted, since the tokenizer may have changed a space or dropped a soft hyphen.
  const [gap, visible] = ["[\\s\\p{Cf}]*", "[^\\s\\p{Cf}]"];
  const length = (text) => text.match(new RegExp(visible, "gu"))?.length ?? 0;
  // A character that is spelt in bytes may be cut in two, and is then marked whole.
  const [kept, marked] = [length(before.replace(/\ufffd+$/, "")), token ? length(token) : 1];
  const parts = new RegExp(`^((?:${gap}${visible}){0,${kept}})(${gap})((?:${gap}${visible}){0,${marked}})(.*)`, "u");
  const [, head, space, lost, rest] = reference.match(parts);
  return lost ? [head, space, make("mark", lost), rest] : [head, make("mark", space), rest];
}

const sourceCard = (sentence, heading, lines) =>
  make("article", make("p.faint", heading), make("dl", sourceLine(sentence), lines));

function verdictCard(sentence) {
  const { verdict, line, reason, output, best, proven } = sentence;
  const heading = [tag(verdict, VERDICTS[verdict].colour), ` Line ${line}. `, reason, lostAt(sentence)];
  return sourceCard(sentence, heading, [
    cardLine("Reference", markedWhereLost(sentence), sentence.reference_score),
    cardLine("Output", output, sentence.output_score),
    best !== output &&
      cardLine(proven ? "Proven best" : "Best found", markedAgainst(best, output), sentence.best_score),
  ]);
}

function differenceCard(sentence) {
  const { line, reference, greedy, output } = sentence;
  return sourceCard(sentence, `Line ${line}`, [
    cardLine("Reference", reference),
    cardLine("Greedy", markedAgainst(greedy, output)),
    cardLine(`Beam ${record.beam_size}`, markedAgainst(output, greedy)),
  ]);
}

/** Cards for the `first` few, and a button that doubles their number. */
function listCards(list, sentences, card, first) {
  const [cards, more] = [make("div"), make("button.more")];
  more.onclick = () => {
    const shown = cards.childElementCount;
    cards.append(...sentences.slice(shown, 2 * shown || first).map(card));
    const left = sentences.length - cards.childElementCount;
    fill(more, `Show more (${whole(left)} left)`).hidden = !left;
    if (shown) Object.assign(cards.children[shown], { tabIndex: -1 }).focus({ preventScroll: true });
  };
  fill(list, cards, more);
  more.onclick();
}

/** The head of a page that judges a model on a file. */
function showFindings(settings) {
  const about = `${record.task} · ${count(record.sentences.length, record.source_noun)} · ${settings}`;
  const listed = (names) => names.map((name, place) => [place > 0 && ", ", quoted(name)]);
  showIn("about", about, record.synthetic && " · trained on synthetic data");
  if (record.runs) byId("about").before(make("p", listed(record.runs), " on ", listed(record.files)));
  showIn("answer", record.answer);
}
