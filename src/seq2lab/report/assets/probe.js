// The probe's figures, and what each output token rests on.

const inUnit = (figure, key) => (figure.unit === "share" ? percent(figure[key]) : fixed(figure[key], 3));
const columns = [
  ["", "", (figure) => figure.label],
  ["Value", ".number", (figure) => inUnit(figure, "value")],
  ["95% interval", ".number", (figure) => `${inUnit(figure, "low")} to ${inUnit(figure, "high")}`],
  ["", ".chart.wide-only", (figure) => figure.unit === "share" && bar(Math.max(0, figure.value))],
];

function tokensCard(sentence) {
  const cell = ({ matters_most: label, missed }) => (missed > 1 ? make("mark", quoted(label)) : quoted(label));
  const rows = [
    ["Most weight", ...sentence.tokens.map((each) => quoted(each.heaviest))],
    ["Matters most", ...sentence.tokens.map((each) => each.loss > 1 && cell(each))],
  ];
  const heads = ["Output", ...sentence.tokens.map((each) => quoted(each.token))].map((head) => [head, ""]);
  const card = sourceCard(sentence, `Line ${sentence.line}`, []);
  card.append(make("div.scrolls", table(heads, rows)));
  return card;
}

const missed = ({ tokens }) => tokens.reduce((sum, each) => sum + each.missed, 0) / tokens.length;
showFindings(record.map_label);
showIn("verdict", tag(record.verdict, { faithful: "green", unfaithful: "orange" }[record.verdict]));
showIn("figures", table(columns, Object.values(record.figures), record.figures.faithfulness));
showIn("notes", record.notes.map((note) => make("p.faint", note)));
listCards(byId("sentences"), record.sentences.sort((a, b) => missed(b) - missed(a)), tokensCard, 5);
