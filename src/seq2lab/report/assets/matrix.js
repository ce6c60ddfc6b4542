// The attention of a whole output at a glance: the source across, and the output down.

function showMatrix(sentence, beam) {
  // Of a document's weights the record has only the heaviest.
  byId("map").hidden = Boolean(sentence.picture) || !Array.isArray(beam.output[0].attention);
  if (byId("map").hidden) return;
  const cell = (weight) => {
    const made = Object.assign(make("td"), { title: percent(weight) });
    made.style.setProperty("--weight", weight);
    return made;
  };
  const head = sentence.source.map((label) => make("th", make("span", tokenName(label))));
  const rows = beam.output.map((token) =>
    make("tr", make("th", make("span", tokenName(token.label))), token.attention.map(cell)),
  );
  fill(byId("matrix"), make("table", make("thead", make("tr", make("td"), head)), make("tbody", rows)));
}
