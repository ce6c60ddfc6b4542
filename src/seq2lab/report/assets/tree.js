// The beam as a tree: a column for each step, with its candidates from the likeliest down.

const NODE = { width: 84, height: 38 }; // `fitNodes` sets the width for each tree
const GAP = { narrowest: 36, widest: 86 }; // between columns
const ROW = 45;
const MARGIN = { x: 6, y: 26 };

function svg(name, attributes) {
  const element = document.createElementNS("http://www.w3.org/2000/svg", name);
  for (const [key, value] of Object.entries(attributes)) element.setAttribute(key, value);
  return element;
}

/** Make the nodes as wide as the longest token, in whatever font the browser has. */
function fitNodes(steps) {
  const labels = new Set(steps.flat().map((candidate) => candidate.label));
  const names = [sign("‹start›"), ...[...labels].map(tokenName)];
  const trial = names.map((name) => make("div.node.best.finished", make("span", name)));
  if (steps[0][0].bank != null) trial.push(make("div.node.best", make("small", "−100.00 · 100%")));
  showIn("tree", trial).style.width = "";
  NODE.width = 2 + Math.max(58, ...trial.map((node) => node.offsetWidth));
}

/** A function from column and row to a node's corner. A short search spreads out, so its edges are clear. */
function grid(steps) {
  const room = (byId("tree-window").clientWidth - NODE.width - 2 * MARGIN.x) / steps;
  const pitch = Math.floor(NODE.width + Math.min(Math.max(room - NODE.width, GAP.narrowest), GAP.widest));
  return (column, row) => ({ x: MARGIN.x + column * pitch, y: MARGIN.y + row * ROW });
}

const placed = (element, { x, y }, height = NODE.height) =>
  styled(element, { left: `${x}px`, top: `${y}px`, width: `${NODE.width}px`, height: `${height}px` });

function edge(from, to, kind) {
  const [x1, y1, x2, y2] = [from.x + NODE.width, from.y + NODE.height / 2, to.x, to.y + NODE.height / 2];
  const middle = (x1 + x2) / 2;
  return svg("path", { class: kind, d: `M${x1} ${y1}C${middle} ${y1} ${middle} ${y2} ${x2} ${y2}` });
}

/** The elements of one step. Its candidates name their parents by row in the step before. */
function drawStep(candidates, step, corner) {
  const heading = placed(make("div.step-number", `step ${step}`), { ...corner(step, 0), y: 0 }, MARGIN.y);
  const [nodes, edges, bestEdges] = [[], [], []];
  candidates.forEach((candidate, row) => {
    const [from, to] = [corner(step - 1, candidate.parent), corner(step, row)];
    const name = make("span", tokenName(candidate.label));
    const numbers = make("small", fixed(candidate.total), candidate.bank != null && ` · ${bankName(candidate)}`);
    const node = placed(make(`div.node.${candidate.fate}`, name, numbers), to);
    node.classList.toggle("greedy", candidate.greedy);
    nodes.push(node);
    edges.push(edge(from, to, candidate.fate));
    if (candidate.greedy) edges.push(edge(from, to, "greedy"));
    if (candidate.best) bestEdges.push(edge(from, to, "best"));
  });
  return { heading, nodes, edges, bestEdges };
}

/** Draw all of `steps`, and return a function that reveals the first so many. */
function drawTree(steps) {
  fitNodes(steps);
  const corner = grid(steps.length);
  const columns = steps.map((candidates, before) => drawStep(candidates, before + 1, corner));
  const last = corner(steps.length, Math.max(...steps.map((step) => step.length)));
  const [width, height] = [last.x + NODE.width + MARGIN.x, last.y];
  const root = placed(make("div.node", sign("‹start›"), make("small", fixed(0))), corner(0, 0));
  const edges = columns.map((column) => [column.edges, column.bestEdges]);
  const nodes = columns.map((column) => [column.heading, column.nodes]);
  showIn("tree", fill(svg("svg", { width, height }), edges), root, nodes);
  styled(byId("tree"), { width: `${width}px`, height: `${height}px` });

  return (shown) => {
    const over = shown === steps.length; // only then is it known which path wins
    columns.forEach((column, before) => {
      column.heading.classList.toggle("current", before + 1 === shown);
      for (const part of [...column.nodes, ...column.edges]) part.classList.toggle("ahead", before >= shown);
      for (const part of column.bestEdges) part.classList.toggle("ahead", !over);
      column.nodes.forEach((node, row) => node.classList.toggle("best", over && steps[before][row].best));
    });
    const frame = byId("tree-window");
    frame.scrollLeft = corner(shown + 1, 0).x - frame.clientWidth;
  };
}
