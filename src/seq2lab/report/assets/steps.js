// One step of the search in words and sums, and how the search ends.

const FATE_COLOURS = { kept: "blue", finished: "green", dropped: "plain" };
const LONGEST_PREFIX = 70; // characters; the table of candidates shows the end of a longer one

const withFate = (candidates, fate) => candidates.filter((candidate) => candidate.fate === fate);
const hypothesisText = (text) => (text ? quoted(text) : sign("‹empty›"));

/** The text of the candidate in `row` of the `step`-th step, which counts from 1. */
function prefixText(steps, step, row) {
  if (step === 0) return "";
  const { parent, label } = steps[step - 1][row];
  return prefixText(steps, step - 1, parent) + (label ?? "");
}

function stepStory(beam, step) {
  const candidates = beam.steps[step - 1];
  const live = step === 1 ? 1 : withFate(beam.steps[step - 2], "kept").length;
  const held = withFate(beam.steps.slice(0, step - 1).flat(), "finished").length;
  const [free, ended] = [beam.size - held, withFate(candidates, "finished").length];
  const extended =
    step === 1
      ? "The empty prefix is"
      : live === 1
        ? "The one live prefix is"
        : `The ${live} live prefixes are`;
  const fitting = candidates.length - withFate(candidates, "dropped").length;
  return [
    `${extended} extended by `,
    step === beam.limit
      ? "the end token alone, as this is the length limit, and "
      : "every possible token, and ",
    fitting === 1 ? "the likeliest candidate stays" : `the ${fitting} likeliest candidates stay`,
    held ? `: finished hypotheses hold ${held} of the beam’s ${beam.size} slots. ` : ". ",
    fitting < free && "No others are possible. ",
    ended > 0 && `${count(ended, "candidate is", "candidates are")} finished by the end token. `,
    candidates.some((each) => each.greedy && each.fate === "dropped") &&
      "The greedy path falls out of the beam here.",
  ];
}

function candidateTable(steps, step) {
  const columns = [
    ["Prefix + token", ".text"],
    ["Token’s chance", ".number.wide-only"],
    ["Sum of the logs", ".number"],
    ["Running total", ".number"],
    ["Fate", ".tags"],
  ];
  const rows = steps[step - 1].map((each) => {
    const letters = [...prefixText(steps, step - 1, each.parent).trimStart()];
    const prefix = [letters.length > LONGEST_PREFIX && sign("[…] "), letters.slice(-LONGEST_PREFIX).join("")];
    const token = each.label?.trim() ? each.label : [" ", tokenName(each.label)];
    return [
      make("bdi", prefix, make("b", token)),
      percent(Math.exp(each.log_prob)),
      `${fixed(each.total - each.log_prob)} − ${fixed(-each.log_prob)}`,
      fixed(each.total),
      [tag(each.fate, FATE_COLOURS[each.fate]), each.greedy && tag("greedy", "orange")],
    ];
  });
  return table(columns, rows);
}

function showEnding(beam) {
  const finished = beam.steps
    .flatMap((candidates, before) => candidates.map((each, row) => ({ ...each, length: before + 1, row })))
    .filter((each) => each.fate === "finished")
    .sort((a, b) => b.best - a.best || b.score - a.score);
  const penalty = record.length_penalty;
  fill(
    byId("ending-story"),
    withFate(beam.steps.at(-1), "kept").length
      ? "The search stops, as no live prefix can overtake the best finished hypothesis. "
      : "The search stops, as no prefix is left alive. ",
    "The highest score wins: ",
    penalty
      ? [
          "the log-probability divided by length",
          penalty !== 1 && make("sup", penalty),
          ", the end token included.",
        ]
      : "with no length penalty, it is the log-probability.",
  );
  const columns = [
    ["Hypothesis", ".text"],
    ["Log-probability", ".number.wide-only"],
    ["Length", ".number.wide-only"],
    ["Score", ".number"],
    ["", ".tags"],
  ];
  const rows = finished.map((each) => [
    hypothesisText(prefixText(beam.steps, each.length, each.row).trim()),
    fixed(each.total),
    each.length,
    fixed(each.score, 3),
    [each.best && tag("output", "green"), each.greedy && tag("greedy", "orange")],
  ]);
  fill(byId("finished"), table(columns, rows));
}

function showStep(beam, step) {
  fill(byId("story"), make("b", `Step ${step}. `), stepStory(beam, step));
  fill(byId("candidates"), candidateTable(beam.steps, step));
  byId("ending").hidden = step < beam.steps.length;
}
