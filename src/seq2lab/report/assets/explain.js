// What the reader has chosen, and the controls that change it.

const view = { sentence: 0, size: 0, step: 1, map: null, reveal: null, chooseSentence: null, chooseSize: null };
const currentBeam = () => record.sentences[view.sentence].beams[view.size];
const sizeName = (size) => (size === 1 ? "1 (greedy)" : `${size}`);
const isOver = () => view.step === currentBeam().steps.length;
/** The step that is the same moment of another beam's search. */
const moment = () => (isOver() ? Infinity : view.step);

function goTo(step) {
  const beam = currentBeam();
  view.step = Math.min(Math.max(step, 1), beam.steps.length);
  view.reveal(view.step);
  showStep(beam, view.step);
  showIn("position", `Step ${view.step} of ${beam.steps.length}`);
  showIn("all-label", isOver() ? "Restart" : "Show all");
  // Not `disabled`, which would throw the keyboard's focus off the button.
  byId("back").setAttribute("aria-disabled", view.step === 1);
  byId("next").setAttribute("aria-disabled", isOver());
  if (record.table) markRowsInUse(beam, view.step);
}

function showBeam(step) {
  const [sentence, beam] = [record.sentences[view.sentence], currentBeam()];
  showWords(sentence, withChosenMap(sentence, beam));
  showHeads(sentence, beam);
  showIn("constraints", constraintsInWords(), phrasesInWords(sentence));
  view.reveal = drawTree(beam.steps);
  showEnding(beam);
  goTo(step);
  const own = (size) => !record.table && size === record.own_beam_size && tag("default");
  const columns = [
    ["Beam size", "", ({ size }) => [sizeName(size), " ", own(size)]],
    ["Output", ".text", ({ text }) => hypothesisText(text)],
    ["Probability", ".number.wide-only", ({ log_prob }) => percent(Math.exp(log_prob))],
    ["Log-probability", ".number.wide-only", ({ log_prob }) => fixed(log_prob)],
    ["Score", ".number", ({ score }) => fixed(score, 3)],
  ];
  showIn("results", table(columns, sentence.beams, beam));
}

function showDemoTable() {
  const entry = (next) => make("div", tokenName(next.label), make("span.number", fixed(next.probability)));
  const heading = (after) => make("h3", after === null ? "At the start" : `After “${after.trim()}”`);
  showIn("demo-table", record.table.map((row) => make("li", heading(row.after), row.next.map(entry))));
  showIn("demo-source", record.sentences[0].text);
  byId("demo").hidden = false;
  byId("search").after(byId("words")); // the search is the lesson here, so it stands next to the table
}

function markRowsInUse(beam, step) {
  const lastWords = step === 1 ? [null] : withFate(beam.steps[step - 2], "kept").map((each) => each.label);
  record.table.forEach((row, place) =>
    byId("demo-table").children[place].classList.toggle("in-use", lastWords.includes(row.after)),
  );
}

function showSentence(place) {
  view.sentence = place;
  showIn("sentence-number", `${capital(record.source_noun)} ${place + 1} of ${record.sentences.length}`);
  const [group, button] = [byId("sentences"), byId("sentences").children[place]];
  group.scrollLeft = button.offsetLeft - group.offsetLeft;
  showBeam(1);
}

function showSize(place) {
  const step = moment();
  view.size = place;
  showBeam(step);
}

/** Show `record.sentences`, starting at this `sentence` and `step`, under a beam of this `size`. */
function showRecord(size, sentence = 0, step = 1) {
  const texts = record.sentences.map(({ text }) => quoted(text));
  view.size = Math.max(0, record.beam_sizes.indexOf(size));
  view.chooseSentence = choices(byId("sentences"), texts, showSentence);
  view.chooseSize = choices(byId("sizes"), record.beam_sizes.map(sizeName), showSize);
  byId("sentence-choice").hidden = texts.length === 1;
  view.chooseSentence(sentence);
  view.chooseSize(view.size);
  goTo(step);
}

byId("back").onclick = () => goTo(view.step - 1);
byId("next").onclick = () => goTo(view.step + 1);
byId("all").onclick = () => goTo(isOver() ? 1 : Infinity);

document.onkeydown = (event) => {
  if (event.defaultPrevented || event.ctrlKey || event.metaKey || event.altKey) return;
  if (!record.sentences.length || event.target.matches("textarea, select, input")) return;
  const key = event.key.toLowerCase();
  const button = { arrowleft: "back", arrowright: "next", a: "all" }[key];
  const scrolls = key !== "a" && event.target.matches(".scrolls"); // there the arrow keys are the browser's
  if (button && !scrolls) {
    event.preventDefault();
    byId(button).click();
    for (const part of ["tree-window", "story"]) byId(part).scrollIntoView({ block: "nearest" });
  }
  if (key === "b" && !byId("size-choice").hidden) view.chooseSize(view.size + 1);
  if (key === "s") view.chooseSentence(view.sentence + 1);
};

function showModel() {
  view.map = null;
  document.body.classList.add(record.source_kind);
  showIn("about", record.about);
}

showModel();
if (record.source_kind === "symbols") {
  showIn("words-heading", "Symbol by symbol");
  byId("continues").hidden = true;
}
if (record.table) showDemoTable();
if (record.sentences.length) showRecord(record.own_beam_size);
