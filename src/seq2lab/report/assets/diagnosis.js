// The diagnosis's figures and filters.

const total = record.sentences.length;
const noun = record.source_noun;
const { label, higher_is_better } = record.metric;
const heading = capital(label) + (higher_is_better ? "" : " (lower is better)");

function showVerdicts() {
  for (const [verdict, { colour, meaning }] of Object.entries(VERDICTS)) {
    const number = record.verdicts[verdict];
    if (number) byId("stack").append(styled(make(`span.${colour}`), { "flex-grow": number }));
    const figure = make("p", make("b", percent(number / total)), make("span.faint", ` (${whole(number)})`));
    byId("verdicts").append(make("div", tag(verdict, colour), figure, make("p.faint", meaning)));
  }
}

function searchTable(searches) {
  const own = searches.find((search) => search.beam_size === record.beam_size);
  const lead = ({ score }) => (score - own.score >= 0.005 ? "+" : "") + fixed(score - own.score);
  const columns = [
    ["Search", ".name", (search) => search.name],
    [heading, ".number", (search) => fixed(search.score)],
    [`Against ${own.name}`, ".number.wide-only", (search) => search !== own && lead(search)],
    ["p-value", ".number", (search) => search !== own && fixed(search.p_value, 3)],
    ["Length ratio", ".number", (search) => fixed(search.length_ratio, 3)],
    ["Seconds", ".number.wide-only", (search) => fixed(search.seconds, 1)],
    ["Search errors", ".number", (search) => percent(search.search_errors)],
    ["", ".chart.errors.wide-only", (search) => bar(search.search_errors)],
  ];
  return table(columns, searches, own);
}

const provenNote = (share) =>
  `Exact search proved the best ${record.output_noun} for ${percent(share)} of the ${noun}s` +
  (share < 1 ? ", so there may be more search errors than are shown." : ".");

function showSearches() {
  const plain = record.without_length_penalty;
  const luck = ` A difference in ${label} with a p-value above ${record.significance} may be luck.`;
  showIn("searches-note", constraintsInWords(), provenNote(record.proven), luck);
  showIn("searches", searchTable(record.searches));
  showIn("plain-note", provenNote(plain.proven));
  showIn("plain-searches", searchTable(plain.searches));
  byId("plain").hidden = record.length_penalty === 0;
  const empty = `By log-probability alone, the empty ${record.output_noun} is the best that was found`;
  const proof = ` of the ${noun}s, and the model’s proven favourite for ${percent(plain.empty)}.`;
  showIn("empty", `${empty} for `, make("b", percent(plain.empty_found)), proof);
  byId("empty").hidden = record.min_length > 0;
}

function showLengths() {
  const highest = Math.max(1, ...record.by_length.map((group) => group.score));
  const range = ({ shortest, longest }) => (shortest === longest ? shortest : `${shortest} to ${longest}`);
  const columns = [
    [capital(record.length_unit), ".name", range],
    [`${capital(noun)}s`, ".number", (group) => whole(group.sentences)],
    ["Length ratio", ".number", (group) => fixed(group.length_ratio, 3)],
    [heading, ".number", (group) => fixed(group.score)],
    ["", ".chart", (group) => bar(group.score / highest)],
  ];
  showIn("lengths-heading", `By the length of the ${record.length_side}`);
  showIn("lengths", table(columns, record.by_length));
}

function showDifferences() {
  const lines = new Set(record.greedy_differs);
  const share = `${whole(lines.size)} of ${count(total, noun)}`;
  showIn("differences-note", `Greedy search and beam ${record.beam_size} differ on ${share}.`);
  listCards(byId("differences"), record.sentences.filter(({ line }) => lines.has(line)), differenceCard, 3);
}

function showSentences() {
  const filters = ["all", ...Object.keys(VERDICTS)];
  let verdict;
  function update() {
    const sought = byId("find").value.trim().normalize().toLowerCase();
    const holds = (each) =>
      [each.source, each.reference, each.output, each.best].some((text) => text.toLowerCase().includes(sought));
    const found = record.sentences.filter((each) => ["all", each.verdict].includes(verdict) && holds(each));
    const key = "The numbers on the right are the model’s scores: nearer 0 is better.";
    showIn("matches", `${count(found.length, noun)}. ${key}`);
    listCards(byId("sentences"), found, verdictCard, 20);
  }
  const labels = filters.map((name) => `${name} (${whole(record.verdicts[name] ?? total)})`);
  byId("find").oninput = update;
  choices(byId("filters"), labels, (place) => {
    verdict = filters[place];
    update();
  })(0);
}

showFindings(`beam ${record.beam_size} · length penalty ${record.length_penalty}`);
showIn("advice", record.advice.map((advice) => make("li", advice)));
showIn("signature", `${label}: ${record.signature}`);
showVerdicts();
showSearches();
showLengths();
showDifferences();
showSentences();
