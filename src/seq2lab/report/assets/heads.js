// Every layer and head of a Transformer. `_packed` in `explanation.py` describes their weights.

const TILE = 64; // the most pixels of a small map's side

const mapName = ({ layer, head, shift }) =>
  `layer ${layer}, ${head ? `head ${head}` : "mean of heads"}${shift ? ", shifted" : ""}`;

/** Each [row, column, weight] of a map that has `width` columns. */
function* cellsOf(packed, width) {
  for (let place = 0, cell = 0; place < packed.length; place += 2) {
    cell += packed[place];
    yield [Math.floor(cell / width), cell % width, packed[place + 1] / 1000];
  }
}

/** The beam with the attention of the chosen map, whose name goes into the headings. */
function withChosenMap({ source }, beam) {
  const map = beam.heads && (view.map ?? beam.heads.usual);
  for (const each of document.querySelectorAll(".which")) fill(each, map && ` · ${mapName(map)}`);
  if (!map || mapName(map) === mapName(beam.heads.usual)) return beam;
  const [rows, packed] = [beam.output.map(() => source.map(() => 0)), beam.heads.layers[map.layer - 1]];
  for (const [row, column, weight] of cellsOf(packed[map.head ?? 0], source.length)) rows[row][column] = weight;
  const output = beam.output.map((token, row) => ({ ...token, attention: rows[row + map.shift] ?? rows[row] }));
  return { ...beam, output };
}

/** The output down and the source across or, for a picture, where the whole caption looked. */
function smallMap(packed, { source, picture }, tokens) {
  const side = Math.sqrt(source.length);
  const [across, down] = picture ? [side, side] : [source.length, tokens];
  const canvas = Object.assign(make("canvas"), { width: Math.min(across, TILE), height: Math.min(down, TILE) });
  const pen = canvas.getContext("2d");
  for (const [row, column, weight] of cellsOf(packed, source.length)) {
    const [x, y] = picture ? [column % side, Math.floor(column / side)] : [column, row];
    pen.fillStyle = `rgb(20 48 110 / ${picture ? (weight * side) / tokens : weight})`;
    pen.fillRect(Math.floor((x * canvas.width) / across), Math.floor((y * canvas.height) / down), 1, 1);
  }
  return canvas;
}

function showHeads(sentence, beam) {
  if ((byId("heads").hidden = !beam.heads)) return;
  const { usual, floor, layers } = beam.heads;
  const shown = view.map ?? usual;
  const choose = (change) => {
    view.map = { ...(view.map ?? usual), ...change };
    showWords(sentence, withChosenMap(sentence, beam));
  };
  const tile = (layer) => (packed, head) => {
    const checked = layer === shown.layer && head === (shown.head ?? 0);
    const input = Object.assign(make("input"), { type: "radio", name: "map", title: mapName({ layer, head }), checked });
    input.onchange = () => choose({ layer, head });
    return [input, smallMap(packed, sentence, beam.output.length)];
  };
  const columns = ["", ...layers[0].map((_, head) => (head ? `Head ${head}` : "Mean"))].map((name) => [name, ""]);
  showIn("grid", table(columns, layers.map((maps, n) => [make("h3", `Layer ${n + 1}`), ...maps.map(tile(n + 1))])));
  Object.assign(byId("shift"), { checked: shown.shift, onchange: ({ target }) => choose({ shift: target.checked }) });
  const omitted = floor > 0 && ` The others leave out weights of up to ${percent(floor / 1000)}.`;
  showIn("heads-note", `The model’s default is ${mapName(usual)}.`, omitted);
}
