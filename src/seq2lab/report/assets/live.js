// The form of `seq2lab serve`. Each change asks the server for a new record, and only the last answer is shown.

const PAUSE = 60; // milliseconds without typing, after which the server is asked
const readsPictures = record.source_kind === "pictures";
const token = new URLSearchParams(location.search).get("token");
const live = { picture: null, timer: null, request: null };

function showAnswer(answer, message) {
  const found = answer?.record.sentences ?? [];
  if (readsPictures && found.length) found[0].text = live.picture.name;
  Object.assign(record, { sentences: found, beam_sizes: answer?.record.beam_sizes });
  fill(byId("answer"), answer?.output);
  fill(byId("message"), message);
  document.body.classList.remove("waiting");
  document.querySelector("main").hidden = !found.length;
  document.querySelector("nav").hidden = found.length < 2;
  if (found.length) showRecord(Number(byId("beam").value));
}

/** The source as a request names it, or null if there is none yet. */
function enteredSource() {
  if (readsPictures) return live.picture && { images: [live.picture.base64] };
  const text = byId("text").value;
  if (!text.trim()) return null;
  return { texts: [record.has_tags ? `${text}\t${byId("tags").value}` : text] };
}

async function ask() {
  live.request?.abort();
  const [source, { signal }] = [enteredSource(), (live.request = new AbortController())];
  if (!source) return showAnswer(null);
  document.body.classList.add("waiting");
  const headers = { "Content-Type": "application/json", ...(token && { Authorization: `Bearer ${token}` }) };
  const body = JSON.stringify({ ...source, beam_size: Number(byId("beam").value) });
  const answer = await fetch("explain", { method: "POST", headers, body, signal })
    .then((response) => response.json())
    .catch(() => ({ error: "The server does not answer. Is seq2lab serve still running?" }));
  if (signal.aborted) return;
  if (answer.error) showAnswer(null, answer.error);
  else showAnswer(answer, answer.warnings.join(" "));
}

function askSoon() {
  clearTimeout(live.timer);
  live.timer = setTimeout(ask, PAUSE);
}

function takePicture(file) {
  const refuse = (message) => {
    live.request?.abort();
    live.picture = null;
    showAnswer(null, message);
  };
  if (!file) return refuse("That is not a file. Save the picture first, and then drop it here.");
  if (file.size > record.most_picture_bytes) {
    return refuse(`The picture is larger than ${record.most_picture_bytes / 1e6} MB. Save a smaller copy.`);
  }
  const reader = new FileReader();
  reader.onerror = () => refuse("That file cannot be read. Choose a picture.");
  reader.onload = () => {
    live.picture = { name: file.name, base64: reader.result.split(",").at(-1) };
    ask();
  };
  reader.readAsDataURL(file);
}

if (readsPictures) {
  byId("file").onchange = ({ target }) => target.files.length && takePicture(target.files[0]);
  document.onpaste = ({ clipboardData }) => takePicture(clipboardData.files[0]);
  document.ondragover = (event) => event.preventDefault();
  document.ondrop = (event) => {
    event.preventDefault();
    byId("file").value = ""; // or it would go on naming an earlier picture
    takePicture(event.dataTransfer.files[0]);
  };
}
byId("text").oninput = byId("tags").oninput = askSoon;
byId("beam").onchange = ask;

const offered = Array.from({ length: record.most_beam_size }, (_, place) => place + 1);
fill(
  byId("beam"),
  offered.map((size) => Object.assign(make("option", sizeName(size)), { value: size })),
).value = Math.min(record.own_beam_size, record.most_beam_size);
fill(byId("text-label"), `Type a ${record.source_noun}`);
byId("text").lang = record.source_lang;
byId("answer").lang = record.target_lang;
byId("text-field").hidden = readsPictures;
byId("picture-field").hidden = !readsPictures;
byId("tags-field").hidden = !record.has_tags;
byId("size-choice").hidden = true;
ask(); // a browser may have kept the text over a reload
