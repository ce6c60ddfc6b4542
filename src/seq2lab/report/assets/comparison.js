// The comparison's tables, plots and examples.

const OUTCOMES = { better: "green", worse: "orange", higher: "blue", lower: "violet" };
const [metric] = record.metrics;
const CURVES = {
  [`${metric.name}-by-step`]: `${capital(metric.label)} by step`,
  [`${metric.name}-by-time`]: `${capital(metric.label)} by time`,
  "loss-by-step": "Loss by step",
};

const image = (src, alt) => Object.assign(make("img"), { src, alt });
const all = (selector) => [...document.querySelectorAll(selector)];

function showTable(place) {
  const { caption, columns, rows, words } = record.tables[place.dataset.table];
  const outcome = columns.indexOf("Outcome");
  const cell = (text, column) => {
    if (column === outcome) return tag(text, OUTCOMES[text.split(" ")[0]]);
    return words.includes(column) ? quoted(text) : text;
  };
  const kind = (column) => (words.includes(column) ? ".words" : ".number");
  const made = table(
    columns.map((heading, column) => [heading, kind(column)]),
    rows.map((row) => row.map(cell)),
  );
  for (const each of made.querySelectorAll("td")) each.dataset.heading = columns[each.cellIndex];
  fill(place, make("p.faint", caption), Object.assign(make("div.scrolls", made), { tabIndex: 0 }));
  place.hidden = !rows.length;
}

function drawPlot(place, name, description) {
  const plot = record.plots[name];
  fill(place, plot && [image(plot.image, description), make("figcaption.faint", plot.caption)]).hidden = !plot;
}

const showPlot = (place) =>
  drawPlot(place, place.dataset.plot.replace("score", metric.name), place.getAttribute("aria-label"));

function showCurves() {
  const names = Object.keys(CURVES).filter((name) => record.plots[name]);
  if (!names.length) fill(byId("curves-note"), "There are none: no run has a validation in its metrics.csv.");
  const show = (place) => drawPlot(byId("curve"), names[place], CURVES[names[place]]);
  if (names.length) choices(byId("curves"), names.map((name) => CURVES[name]), show)(0);
}

/** `text`, with the words that `reference` lacks marked. */
function markedBeyond(text, reference) {
  const known = new Set(wordsOf(reference.toLowerCase()));
  const marked = (word) => (word.trim() && !known.has(word.toLowerCase()) ? make("mark", word) : word);
  return text && wordsOf(text).map(marked);
}

function mapFigure({ image: address }, label) {
  const button = make("button", image(address, `The attention of ${label}`));
  const figure = make("figure", make("figcaption", quoted(label)), button);
  button.title = "Change the size";
  button.onclick = () => figure.classList.toggle("enlarged");
  return figure;
}

/** Places in `record.groups`, from the best down. */
const order = [...record.groups.keys()].sort((a, b) => (record.groups[a].rank ?? 1e9) - (record.groups[b].rank ?? 1e9));

function mapsOf(maps, isOpen) {
  const label = (place) => record.groups[place].label;
  const [drawn, absent] = ["image", "absent"].map((key) => order.filter((place) => maps[place][key]));
  const details = make(
    "details",
    make("summary", "Attention maps"),
    make("div.maps", drawn.map((place) => mapFigure(maps[place], label(place)))),
    absent.map((place) => make("p.faint.absent", quoted(label(place)), ": ", maps[place].absent)),
  );
  return Object.assign(details, { open: isOpen });
}

function exampleCard(example) {
  const number = record.examples.indexOf(example);
  const references = example.references.map((text) => cardLine("Reference", text));
  const output = (place) => {
    const { text, score } = example.outputs[place];
    const [, shown] = cardLine("Output", markedBeyond(text, example.references.join(" ")));
    return [make("dt", quoted(record.groups[place].label)), shown, make("dd.number.faint", fixed(score, 1))];
  };
  return make(
    "article",
    make("p.faint", `Line ${example.line}`, example.corpus && [", ", quoted(example.corpus)]),
    make("dl", sourceLine(example), references, order.map(output)),
    record.maps[number] && mapsOf(record.maps[number], number === 0),
  );
}

fill(byId("about"), record.sweep && [quoted(record.sweep.name), " · "], record.about);
for (const name of ["verdict", "notes"]) {
  fill(byId(name), record[name].map((sentence) => make("li", sentence)));
}
fill(byId("lengths-heading"), `By the length of the ${record.length_side}`);
fill(byId("signature"), record.signature);
all("[data-table]").forEach(showTable);
all("[data-plot]").forEach(showPlot);
showCurves();
byId("sentences").hidden = !record.examples.length;
listCards(byId("examples"), record.examples, exampleCard, 3);
