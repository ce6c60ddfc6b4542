// The diagnosis's figures and filters.

const total = record.sentences.length;
const noun = record.source_noun;
const { label, higher_is_better } = record.metric;
const heading = capital(label) + (higher_is_better ? "" : " (lower is better)");

function showVerdicts() {
  for (const [verdict, { colour, meaning }] of Object.entries(VERDICTS)) {
    const number = record.verdicts[verdict];
    const part = make(`span.${colour}`);
    part.style.flexGrow = number;
    if (number) byId("stack").append(part);
    const figure = make(
      "p",
      make("b", percent(number / total)),
      make("span.faint", ` (${number.toLocaleString("en")})`),
    );
    byId("verdicts").append(make("div", tag(verdict, colour), figure, make("p.faint", meaning)));
  }
}

function searchTable(searches) {
  const own = searches.findIndex((search) => search.beam_size === record.beam_size);
  const columns = [
    ["Search", ".name"],
    [heading, ".number"],
    [`Against ${searches[own].name}`, ".number.wide-only"],
    ["p-value", ".number"],
    ["Length ratio", ".number"],
    ["Seconds", ".number.wide-only"],
    ["Search errors", ".number"],
    ["", ".chart.errors.wide-only"],
  ];
  const signed = (difference) => (difference >= 0.005 ? "+" : "") + fixed(difference);
  const rows = searches.map((search, place) => [
    search.name,
    fixed(search.score),
    place !== own && signed(search.score - searches[own].score),
    place !== own && fixed(search.p_value, 3),
    fixed(search.length_ratio, 3),
    fixed(search.seconds, 1),
    percent(search.search_errors),
    bar(search.search_errors),
  ]);
  return table(columns, rows, (place) => place === own);
}

const provenNote = (share) =>
  `Exact search proved the best ${record.output_noun} for ${percent(share)} of the ${noun}s` +
  (share < 1 ? ", so there may be more search errors than are shown." : ".");

function showSearches() {
  const plain = record.without_length_penalty;
  fill(
    byId("searches-note"),
    constraintsInWords(),
    provenNote(record.proven),
    ` A difference in ${label} with a p-value above ${record.significance} may be luck.`,
  );
  fill(byId("searches"), searchTable(record.searches));
  fill(byId("plain-note"), provenNote(plain.proven));
  fill(byId("plain-searches"), searchTable(plain.searches));
  byId("plain").hidden = record.length_penalty === 0;
  fill(
    byId("empty"),
    `By log-probability alone, the empty ${record.output_noun} is the model’s proven favourite for `,
    make("b", percent(plain.empty)),
    ` of the ${noun}s.`,
  ).hidden = record.min_length > 0;
}

function showLengths() {
  const highest = Math.max(1, ...record.by_length.map((group) => group.score));
  const columns = [
    [capital(record.length_unit), ".name"],
    [`${capital(noun)}s`, ".number"],
    ["Length ratio", ".number"],
    [heading, ".number"],
    ["", ".chart"],
  ];
  const rows = record.by_length.map(({ shortest, longest, sentences, score, length_ratio }) => [
    shortest === longest ? shortest : `${shortest} to ${longest}`,
    sentences.toLocaleString("en"),
    fixed(length_ratio, 3),
    fixed(score),
    bar(score / highest),
  ]);
  fill(byId("lengths-heading"), `By the length of the ${record.length_side}`);
  fill(byId("lengths"), table(columns, rows));
}

function showDifferences() {
  const lines = new Set(record.greedy_differs);
  fill(
    byId("differences-note"),
    `Greedy search and beam ${record.beam_size} differ on ${lines.size.toLocaleString("en")} of ${count(total, noun)}.`,
  );
  listCards(
    byId("differences"),
    record.sentences.filter(({ line }) => lines.has(line)),
    differenceCard,
    3,
  );
}

function showSentences() {
  const filters = ["all", ...Object.keys(VERDICTS)];
  let verdict;
  function update() {
    const sought = byId("find").value.trim().normalize().toLowerCase();
    const holds = (each) =>
      [each.source, each.reference, each.output, each.best].some((text) => text.toLowerCase().includes(sought));
    const found = record.sentences.filter((each) => ["all", each.verdict].includes(verdict) && holds(each));
    fill(
      byId("matches"),
      count(found.length, noun),
      ". The numbers on the right are the model’s scores: nearer 0 is better.",
    );
    listCards(byId("sentences"), found, verdictCard, 20);
  }
  const labels = filters.map((name) => `${name} (${(record.verdicts[name] ?? total).toLocaleString("en")})`);
  byId("find").oninput = update;
  choices(byId("filters"), labels, (place) => {
    verdict = filters[place];
    update();
  })(0);
}

const about = [
  record.task,
  count(total, noun),
  `beam ${record.beam_size}`,
  `length penalty ${record.length_penalty}`,
];
const listed = (names) => names.map((name, place) => [place > 0 && ", ", quoted(name)]);
fill(byId("about"), about.join(" · "), record.synthetic && " · trained on synthetic data");
byId("about").before(make("p", listed(record.runs), " on ", listed(record.files)));
fill(byId("answer"), record.answer);
fill(
  byId("advice"),
  record.advice.map((advice) => make("li", advice)),
);
fill(byId("signature"), `${label}: ${record.signature}`);
showVerdicts();
showSearches();
showLengths();
showDifferences();
showSentences();
