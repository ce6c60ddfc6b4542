// The form of `seq2lab serve`. Each change asks the server for a new record, and only the last answer is shown.

// In milliseconds:
const PAUSE = 60; // without typing, after which the server is asked
const SLOW = 1500; // without an answer, after which the page says that it waits
const BETWEEN_CHECKS = 1000; // of the server's settings
const HUNG = 4000; // without those settings, after which the server counts as gone

const readsPictures = record.source_kind === "pictures";
const token = new URLSearchParams(location.search).get("token") ?? "";
const live = { picture: null, timer: null, request: null, isSlow: false, trouble: null };

/** The server's JSON. `trouble` is an error that may pass without the reader's doing. */
async function call(path, options) {
  try {
    const response = await fetch(path, { ...options, headers: { Authorization: `Bearer ${token}` } });
    const answer = await response.json();
    return [401, 403, 503].includes(response.status) ? { trouble: answer.error } : answer;
  } catch {
    return { trouble: "The server does not answer. This page waits for seq2lab serve, and then goes on." };
  }
}

function showConnection(changes) {
  Object.assign(live, changes);
  const text = live.trouble ?? (live.isSlow ? "Waiting for the server’s answer…" : "");
  if (byId("connection").textContent !== text) showIn("connection", text); // or it is read aloud again
}

/** The reader stays at the same sentence and, unless that has changed, at the same step. */
function showAnswer(answer, message) {
  const found = answer?.record.sentences ?? [];
  if (readsPictures && found.length) found[0].text = live.picture.name;
  const sentence = Math.max(0, Math.min(view.sentence, found.length - 1));
  const isSame = found.length && found[sentence].text === record.sentences[view.sentence]?.text;
  const step = isSame ? moment() : 1;
  view.sentence = sentence;
  Object.assign(record, { sentences: found, beam_sizes: answer?.record.beam_sizes });
  showIn("answer", answer?.output);
  showIn("message", message);
  document.body.classList.remove("waiting");
  document.querySelector("main").hidden = !found.length;
  document.querySelector("nav").hidden = found.length < 2;
  if (found.length) showRecord(Number(byId("beam").value), sentence, step);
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
  showConnection({ isSlow: false });
  const [source, { signal }] = [enteredSource(), (live.request = new AbortController())];
  if (!source) return showAnswer(null);
  document.body.classList.add("waiting");
  const body = JSON.stringify({ ...source, beam_size: Number(byId("beam").value) });
  const timer = setTimeout(() => signal.aborted || showConnection({ isSlow: true }), SLOW);
  const answer = await call("explain", { method: "POST", body, signal });
  clearTimeout(timer);
  if (signal.aborted) return;
  showConnection({ isSlow: false, trouble: answer.trouble });
  if (answer.error) showAnswer(null, answer.error);
  else if (!answer.trouble) showAnswer(answer, answer.warnings.join(" "));
}

function askSoon() {
  clearTimeout(live.timer);
  live.timer = setTimeout(ask, PAUSE);
}

/** Asks again once a server is back, or another has taken its place. */
async function watchServer() {
  const settings = await call("settings", { signal: AbortSignal.timeout(HUNG) });
  const isBack = settings.server && (live.trouble || settings.server !== record.server);
  showConnection({ trouble: settings.trouble });
  setTimeout(watchServer, BETWEEN_CHECKS);
  if (!isBack) return;
  // Another task has another form, and no use for what was entered.
  if (["source_kind", "output_noun"].some((key) => settings[key] !== record[key])) return location.reload();
  const hasChosen = Number(byId("beam").value) !== usualBeam();
  Object.assign(record, settings, { sentences: record.sentences, beam_sizes: record.beam_sizes });
  if (!hasChosen) byId("beam").value = usualBeam();
  showModel();
  showFields();
  ask();
}

/** What cannot be sent leaves the last picture and its result in place. */
function takePicture(file) {
  const refuse = (message) => showIn("message", message);
  if (!file) return refuse("That is not a file. Save the picture first, and then drop it here.");
  if (file.size > record.most_picture_bytes) {
    return refuse(`${file.name} is larger than ${record.most_picture_bytes / 1e6} MB. Save a smaller copy.`);
  }
  const reader = new FileReader();
  reader.onerror = () => refuse(`${file.name} cannot be read. Choose a picture.`);
  reader.onload = () => {
    live.picture = { name: file.name, base64: reader.result.split(",").at(-1) };
    showIn("file-name", file.name);
    ask();
  };
  reader.readAsDataURL(file);
}

const usualBeam = () => Math.min(record.own_beam_size, record.most_beam_size);

function showFields() {
  showIn("text-label", `Type a ${record.source_noun}`);
  byId("text").lang = record.source_lang;
  byId("answer").lang = record.target_lang;
  byId("text-field").hidden = readsPictures;
  byId("picture-field").hidden = !readsPictures;
  byId("tags-field").hidden = !record.has_tags;
}

if (readsPictures) {
  byId("file").onchange = ({ target }) => {
    if (target.files.length) takePicture(target.files[0]);
    target.value = ""; // or choosing the same file again would be no change
  };
  document.onpaste = ({ clipboardData: { files } }) => {
    if (files.length) takePicture(files[0]);
  };
  // Nothing of the page itself can be dragged, and so dropped by a slip of the hand.
  document.ondragstart = document.ondragover = (event) => event.preventDefault();
  document.ondrop = (event) => {
    event.preventDefault();
    takePicture(event.dataTransfer.files[0]);
  };
}
byId("text").oninput = byId("tags").oninput = askSoon;
byId("beam").onchange = ask;
window.onpageshow = askSoon; // by then a browser has put back what was entered before Back or a reload

for (let size = 1; size <= record.most_beam_size; size++) byId("beam").add(new Option(sizeName(size), size));
byId("beam").value = usualBeam();
byId("size-choice").hidden = true;
showFields();
showAnswer(null);
watchServer();
