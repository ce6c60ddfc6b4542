// Attention over a picture, drawn as `picture_map.py` does. The weights are a square grid, row by row.

const VEIL = { colour: [72, 80, 98], opacity: 0.78 };
const OUTLINED = 0.5; // of the greatest weight

/** A canvas with a pixel for each cell. The browser smooths it when it stretches it over the picture. */
function veil(relative, side) {
  const canvas = Object.assign(make("canvas"), { width: side, height: side });
  const pixels = relative.flatMap((weight) => [...VEIL.colour, 255 * VEIL.opacity * (1 - weight) ** 2]);
  canvas.getContext("2d").putImageData(new ImageData(Uint8ClampedArray.from(pixels), side), 0, 0);
  return canvas;
}

function outline(relative, side) {
  const inside = (x, y) => x >= 0 && x < side && relative[y * side + x] >= OUTLINED;
  let d = "";
  for (let y = 0; y <= side; y++) {
    for (let x = 0; x <= side; x++) {
      if (inside(x, y) !== inside(x - 1, y)) d += `M${x} ${y}v1`;
      if (inside(x, y) !== inside(x, y - 1)) d += `M${x} ${y}h1`;
    }
  }
  const drawing = svg("svg", { viewBox: `0 0 ${side} ${side}`, preserveAspectRatio: "none" });
  return fill(drawing, svg("path", { d }), svg("path", { d }));
}

function overlay(weights) {
  const [side, greatest] = [Math.sqrt(weights.length), Math.max(...weights, 1e-9)];
  const relative = weights.map((weight) => weight / greatest);
  return [veil(relative, side), outline(relative, side)];
}

const pictureOf = ({ picture, text }) => Object.assign(make("img"), { src: picture, alt: text });

/** The words of an output, each with the mean attention of its pieces. In Chinese a piece is a word. */
function wordsWithAttention(output) {
  const words = [];
  for (const token of output.slice(0, -1)) {
    const last = words.at(-1)?.at(-1).label;
    if (last === undefined || token.label.startsWith(" ") || UNSPACED.test(last)) words.push([]);
    words.at(-1).push(token);
  }
  const mean = (pieces, cell) => pieces.reduce((sum, each) => sum + each.attention[cell], 0) / pieces.length;
  return words
    .map((pieces) => ({
      word: pieces.map((each) => each.label).join(""),
      weights: pieces[0].attention.map((_, cell) => mean(pieces, cell)),
    }))
    .filter(({ word }) => word.trim());
}

function showGallery(sentence, beam) {
  const words = sentence.picture && beam.output[0].attention ? wordsWithAttention(beam.output) : [];
  const tile = (caption, layers) => make("figure", caption, make("div.picture", pictureOf(sentence), layers));
  const tiles = words.map(({ word, weights }) => {
    const greatest = make("span.faint", percent(Math.max(...weights)));
    return tile(make("figcaption", quoted(word.trim()), greatest), overlay(weights));
  });
  showIn("gallery", words.length > 0 && tile(make("figcaption.faint", "The picture")), tiles);
  byId("maps").hidden = !words.length;
}
