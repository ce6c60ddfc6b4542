// What all pages share. Strings only ever become text nodes.
"use strict";

const capital = (text) => (text === text.toLowerCase() ? text[0].toUpperCase() + text.slice(1) : text);
const byId = (id) => document.getElementById(id);
const record = JSON.parse(byId("record").textContent);

/** make("td.number", "1.5") is <td class="number">1.5</td>. Children that are false or null are left out. */
function make(selector, ...children) {
  const [tag, ...classes] = selector.split(".");
  return fill(Object.assign(document.createElement(tag), { className: classes.join(" ") }), ...children);
}

function fill(element, ...children) {
  element.replaceChildren(...children.flat(Infinity).filter((child) => child !== false && child != null));
  return element;
}

/** A user's text, kept apart so that a right-to-left script cannot reorder what is around it. */
const quoted = (text) => make("bdi", text);
const tag = (text, colour = "plain") => make(`span.tag.${colour}`, text);
const fixed = (number, digits = 2) =>
  number == null
    ? "–"
    : number
        .toFixed(digits)
        .replace(/^-(?=[0.]*$)/, "")
        .replace("-", "−");
const percent = (share) => (share > 0 && share < 0.0005 ? "<0.1%" : `${fixed(100 * share, 1)}%`);
const count = (number, one, many = `${one}s`) =>
  `${number.toLocaleString("en")} ${number === 1 ? one : many}`;

function bar(share) {
  const filled = make("span");
  filled.style.width = `${100 * share}%`;
  return make("span.bar", filled);
}

/** `columns` are [heading, classes] pairs. A row is a list of cells, and `isChosen` tints it. */
function table(columns, rows, isChosen = () => false) {
  const cell = (kind, content, column) => make(kind + (columns[column][1] ?? ""), content);
  const line = (row, place) =>
    make(
      isChosen(place) ? "tr.chosen" : "tr",
      row.map((content, column) => cell("td", content, column)),
    );
  const head = make(
    "tr",
    columns.map(([heading], column) => cell("th", heading, column)),
  );
  return make("table", make("thead", head), make("tbody", rows.map(line)));
}

/** Fill `group` with buttons of which one is pressed. Returns a function that presses the n-th, cyclically. */
function choices(group, labels, onChoice) {
  const press = (place) => {
    place %= labels.length;
    buttons.forEach((button, other) => button.setAttribute("aria-pressed", other === place));
    onChoice(place);
  };
  const buttons = labels.map((label, place) =>
    Object.assign(make("button", label), { onclick: () => press(place) }),
  );
  fill(group, buttons);
  return press;
}

/** What every search of a page keeps to. */
const constraintsInWords = () => [
  record.min_length > 0 && `An output has at least ${count(record.min_length, "token")}. `,
  record.no_repeat_ngram > 0 &&
    `No run of ${count(record.no_repeat_ngram, record.no_repeat_unit === "words" ? "word" : "token")} comes twice. `,
];
