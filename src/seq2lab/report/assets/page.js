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

const showIn = (id, ...children) => fill(byId(id), ...children);

/** The page's policy forbids a style attribute, but not this. */
function styled(element, properties) {
  for (const [name, value] of Object.entries(properties)) element.style.setProperty(name, value);
  return element;
}

/** A user's text, kept apart so that a right-to-left script cannot reorder what is around it. */
const quoted = (text) => make("bdi", text);
const tag = (text, colour = "plain") => make(`span.tag.${colour}`, text);
const withMinus = (digits) => digits.replace(/^-(?=[0.]*$)/, "").replace("-", "−");
const fixed = (number, digits = 2) => (number == null ? "–" : withMinus(number.toFixed(digits)));
const percent = (share) => (share > 0 && share < 0.0005 ? "<0.1%" : `${fixed(100 * share, 1)}%`);
const whole = (number) => number.toLocaleString("en");
const count = (number, one, many = `${one}s`) => `${whole(number)} ${number === 1 ? one : many}`;
const bar = (share) => make("span.bar", styled(make("span"), { width: `${100 * share}%` }));

// A column is [heading, classes, a function from a row to its cell]. Without the function, a row is a list of
// cells. The `chosen` row is tinted.
function table(columns, rows, chosen) {
  const cells = (row) =>
    columns.map(([, classes, cell], column) => make(`td${classes}`, cell ? cell(row) : row[column]));
  const head = columns.map(([heading, classes]) => make(`th${classes}`, heading));
  const body = rows.map((row) => make(row === chosen ? "tr.chosen" : "tr", cells(row)));
  return make("table", make("thead", make("tr", head)), make("tbody", body));
}

/** Fill `group` with buttons of which one is pressed. Returns a function that presses the n-th, cyclically. */
function choices(group, labels, onChoice) {
  const press = (place) => {
    place %= labels.length;
    buttons.forEach((button, other) => button.setAttribute("aria-pressed", other === place));
    onChoice(place);
  };
  const buttons = labels.map((label) => make("button", label));
  buttons.forEach((button, place) => (button.onclick = () => press(place)));
  fill(group, buttons);
  return press;
}

/** What every search of a page keeps to. */
const constraintsInWords = () => [
  record.min_length > 0 && `An output has at least ${count(record.min_length, "token")}. `,
  record.no_repeat_ngram > 0 &&
    `No run of ${count(record.no_repeat_ngram, record.no_repeat_unit === "words" ? "word" : "token")} comes twice. `,
];
