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

const bankName = ({ bank }) => (bank == null ? "" : `${Math.round(100 * bank)}%`);

function phrasesInWords({ required = [], banned = [] }) {
  const listed = (name, phrases) => phrases.length > 0 && [name, phrases.map((each) => [" “", make("bdi", each), "”"]), ". "];
  const banks = `A candidate’s bank is the share of the required text that it has written. The furthest
    candidate always stays, and the banks take turns for the other slots. `;
  return [listed("Required:", required), listed("Banned:", banned), required.length > 0 && banks];
}

/** How a beam with phrases was divided. */
function division(staying) {
  const banks = [...new Set(staying.toSorted((a, b) => b.bank - a.bank).map(bankName))];
  const slots = (bank) => `${staying.filter((each) => bankName(each) === bank).length} in the bank of ${bank}`;
  return [`, and ${count(staying.length, "candidate stays", "candidates stay")}`, banks[0] && `: ${banks.map(slots).join(", ")}`];
}

function stepStory(beam, step) {
  const candidates = beam.steps[step - 1];
  const live = step === 1 ? 1 : withFate(beam.steps[step - 2], "kept").length;
  const hasPhrases = "bank" in candidates[0];
  const held = hasPhrases ? 0 : withFate(beam.steps.slice(0, step - 1).flat(), "finished").length;
  const [free, ended] = [beam.size - held, withFate(candidates, "finished").length];
  const prefixes = live === 1 ? "one live prefix is" : `${live} live prefixes are`;
  const staying = candidates.filter((each) => each.fate !== "dropped");
  const fitting = staying.length;
  const likeliest = fitting === 1 ? "likeliest candidate stays" : `${fitting} likeliest candidates stay`;
  return [
    `The ${step === 1 ? "empty prefix is" : prefixes} extended by `,
    step === beam.limit ? "the end token alone, as this is the length limit" : "every possible token",
    hasPhrases ? division(staying) : `, and the ${likeliest}`,
    held ? `: finished hypotheses hold ${held} of the beam’s ${beam.size} slots. ` : ". ",
    fitting < free && "No others are possible. ",
    ended > 0 && `${count(ended, "candidate is", "candidates are")} finished by the end token. `,
    candidates.some((each) => each.greedy && each.fate === "dropped") &&
      "The greedy path falls out of the beam here.",
  ];
}

function candidateTable(steps, step) {
  function extended({ parent, label }) {
    const letters = [...prefixText(steps, step - 1, parent).trimStart()];
    const prefix = [letters.length > LONGEST_PREFIX && sign("[…] "), letters.slice(-LONGEST_PREFIX).join("")];
    return make("bdi", prefix, make("b", label?.trim() ? label : [" ", tokenName(label)]));
  }
  const sum = ({ total, log_prob }) => `${fixed(total - log_prob)} − ${fixed(-log_prob)}`;
  const tags = ({ fate, greedy, allowed = true }) => [
    tag(allowed ? fate : "breaks a phrase", FATE_COLOURS[fate]),
    greedy && tag("greedy", "orange"),
  ];
  const columns = [
    ["Prefix + token", ".text", extended],
    ["Token’s chance", ".number.wide-only", ({ log_prob }) => percent(Math.exp(log_prob))],
    ["Sum of the logs", ".number", sum],
    ["Running total", ".number", ({ total }) => fixed(total)],
    ...(steps[0][0].bank == null ? [] : [["Bank", ".number", bankName]]),
    ["Fate", ".tags", tags],
  ];
  return table(columns, steps[step - 1]);
}

function showEnding(beam) {
  const finished = beam.steps
    .flatMap((candidates, before) => candidates.map((each, row) => ({ ...each, length: before + 1, row })))
    .filter((each) => each.fate === "finished")
    .sort((a, b) => b.best - a.best || b.score - a.score);
  const penalty = record.length_penalty;
  const cause = withFate(beam.steps.at(-1), "kept").length
    ? `no live prefix ${"bank" in beam.steps[0][0] ? "is ahead of" : "can overtake"} the best finished hypothesis`
    : "no prefix is left alive";
  const power = penalty !== 1 && make("sup", penalty);
  const rule = penalty
    ? ["the log-probability divided by length", power, ", the end token included."]
    : "with no length penalty, it is the log-probability.";
  showIn("ending-story", `The search stops, as ${cause}. The highest score wins: `, rule);
  const columns = [
    ["Hypothesis", ".text", ({ length, row }) => hypothesisText(prefixText(beam.steps, length, row).trim())],
    ["Log-probability", ".number.wide-only", ({ total }) => fixed(total)],
    ["Length", ".number.wide-only", ({ length }) => length],
    ["Score", ".number", ({ score }) => fixed(score, 3)],
    ["", ".tags", ({ best, greedy }) => [best && tag("output", "green"), greedy && tag("greedy", "orange")]],
  ];
  showIn("finished", table(columns, finished));
}

function showStep(beam, step) {
  showIn("story", make("b", `Step ${step}. `), stepStory(beam, step));
  showIn("candidates", candidateTable(beam.steps, step));
  byId("ending").hidden = step < beam.steps.length;
}
