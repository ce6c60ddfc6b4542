"""The pages in headless Chromium. Every test also checks that the console is clean and nothing is fetched."""

import io
import json
import shutil
import threading
from contextlib import ExitStack

import numpy as np
import pytest
from PIL import Image

from made_up_runs import make_sweep, sentences
from seq2lab.cli.main import main
from seq2lab.report.page import build_page
from servers import TOKEN, serving
from task_runs import document
from tiny import train

MARKUP = '</script><img src="x" onerror="alert(1)"><!-- $body &amp;'
SENTENCES = ["The cat sees a red apple.", MARKUP, "مرحبا بالعالم", "你好 👋"]
NO_NETWORK = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--disable-quic",
]


@pytest.fixture(scope="module")
def browser():
    api = pytest.importorskip("playwright.sync_api")
    program = next(filter(None, map(shutil.which, ["chromium", "chromium-browser", "google-chrome"])), None)
    if not program:
        pytest.skip("no Chromium on PATH")
    with api.sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program, args=[*NO_NETWORK, "--disable-gpu"])


@pytest.fixture
def visit(browser):
    page = browser.new_page()
    complaints, requests, opened = [], [], []
    page.on("console", lambda message: complaints.append(message.text))
    page.on("pageerror", lambda error: complaints.append(error))
    page.on("request", lambda request: requests.append(request.url))

    def open_file(path):
        opened.append(path.as_uri())
        page.goto(path.as_uri())
        return page

    yield open_file
    page.close()
    assert complaints == []
    assert requests == opened


def explain(folder, *arguments):
    main(["explain", *map(str, arguments), "--html", str(folder / "explain.html")])
    return folder / "explain.html"


@pytest.fixture(scope="module")
def explained(browser, tiny_run, tmp_path_factory):
    return explain(tmp_path_factory.mktemp("page"), tiny_run, *[f"--text={text}" for text in SENTENCES])


@pytest.fixture(scope="module")
def diagnosed(browser, tiny_run, tmp_path_factory):
    folder = tmp_path_factory.mktemp("page")
    (folder / "in").write_text("\n".join(SENTENCES[:2]), encoding="utf-8")
    (folder / "ref").write_text(f"Le chat voit une pomme rouge.\n{MARKUP}", encoding="utf-8")
    options = [f"--input={folder / 'in'}", f"--reference={folder / 'ref'}", f"--html={folder / 'page.html'}"]
    main(["diagnose", str(tiny_run), *options, "--budget=10"])
    return folder / "page.html"


def record_of(page):
    return json.loads(page.text_content("#record"))


def texts(page, selector):
    return page.locator(selector).all_text_contents()


def lit(page):
    """The weight of each piece of the source: the square of the opacity with which it is really drawn."""
    read = "piece => Number(getComputedStyle(piece).backgroundColor.match(/\\/ (.*)\\)/)?.[1] ?? 1) ** 2"
    return page.eval_on_selector_all("#source .piece", f"pieces => pieces.map({read})")


def test_pointing_lights_the_source_and_lists_the_runners_up(visit, explained):
    page = visit(explained)
    output = record_of(page)["sentences"][0]["beams"][1]["output"]
    for place in (len(output) - 1, 0):
        token = output[place]
        page.locator("#output .piece").nth(place).hover()
        assert lit(page) == pytest.approx(token["attention"], abs=1e-4)
        shown = [float(text.strip("<%")) for text in texts(page, "#rivals .number")]
        expected = [100 * each["probability"] for each in (token, *token["runners_up"])]
        assert shown == pytest.approx(sorted(expected, reverse=True), abs=0.1)
        assert page.locator("#rivals .written").count() == 1


def test_the_keyboard_reaches_the_words(visit, explained):
    page = visit(explained)
    page.focus("#sizes button:last-child")
    page.keyboard.press("Tab")
    page.keyboard.press("ArrowRight")
    second = record_of(page)["sentences"][0]["beams"][1]["output"][1]
    assert lit(page) == pytest.approx(second["attention"], abs=1e-4)
    assert page.text_content("#position").startswith("Step 1 ")


def test_keys_step_through_the_tree(visit, tmp_path):
    page = visit(explain(tmp_path, "--demo"))
    assert texts(page, "#tree .node small:visible") == [
        "0.00",
        "−0.92",
        "−1.05",
        "−1.39",
    ]  # ln 0.4, 0.35, 0.25
    page.keyboard.press("ArrowRight")
    assert texts(page, "#candidates tbody tr:first-child td") == [
        "the weather",
        "90.0%",
        "−1.39 − 0.11",
        "−1.49",
        "kept",
    ]
    assert texts(page, "#tree .node.dropped span:visible") == ["does", "does", "is"]
    assert texts(page, "#tree .node.greedy span:visible") == ["he", "makes"]
    assert texts(page, "#demo-table .in-use h3") == ["After “he”", "After “it”", "After “the”"]
    assert not page.is_visible("#finished")
    page.keyboard.press("ArrowLeft")
    assert page.text_content("#position") == "Step 1 of 5"
    page.keyboard.press("a")
    assert texts(page, "#tree .node.best span") == ["the", "weather", "is", "nice", "‹end›"]
    assert page.inner_text("#finished tbody td") == "the weather is nice"


def test_the_reader_switches_beam_sizes(visit, tmp_path):
    page = visit(explain(tmp_path, "--demo"))
    page.click("#sizes button:nth-child(2)")
    assert texts(page, "#candidates .tag") == ["kept", "greedy", "kept", "dropped"]
    assert page.inner_text("#output") == "he makes beautiful ‹end›"
    page.keyboard.press("b")
    assert page.inner_text("#sizes [aria-pressed=true]") == "3"
    assert page.inner_text("#output") == "the weather is nice ‹end›"


def test_any_sentence_stays_text_and_fits_a_phone(visit, explained):
    page = visit(explained)
    page.set_viewport_size({"width": 340, "height": 700})
    for sentence, direction in zip(SENTENCES, ["ltr", "ltr", "rtl", "ltr"], strict=True):
        page.keyboard.press("a")
        assert page.inner_text("#source") == f"{sentence} ‹end›"
        assert page.get_attribute("#source", "dir") == direction
        assert page.locator("img").count() == 0
        assert page.evaluate("document.documentElement.scrollWidth") == 340
        page.keyboard.press("s")


def test_a_model_without_attention_still_has_runners_up(visit, tmp_path):
    page = visit(explain(tmp_path, train(tmp_path / "run", "model/attention=none"), "--text=I see."))
    assert "no attention" in page.inner_text("#looked-at")
    assert set(lit(page)) == {0}
    assert page.locator("#rivals .share").count() == 5


def test_the_arrow_keys_scroll_a_tree_that_has_the_focus_and_no_token_is_cut(visit, explained):
    page = visit(explained)
    page.set_viewport_size({"width": 360, "height": 640})
    page.keyboard.press("ArrowRight")
    assert 0 <= page.locator("#story").bounding_box()["y"] < 600
    page.press("#tree-window", "ArrowRight")
    assert page.text_content("#position").startswith("Step 2 ")
    page.keyboard.press("a")
    assert page.eval_on_selector_all("#tree .node", "all => all.every(n => n.scrollWidth <= n.clientWidth)")
    page.press("#output .piece:first-of-type", "b")
    assert page.evaluate("document.activeElement.parentElement.id") == "output"


@pytest.mark.parametrize("words", [40, 90])
def test_a_scrolled_map_keeps_its_labels_on_a_phone(visit, tiny_run, tmp_path, words):
    page = visit(explain(tmp_path, tiny_run, "--text", "the " * words, "--beam-size=1", "--min-length=40"))
    page.set_viewport_size({"width": 390, "height": 844})
    last_cell = page.locator("#matrix tbody td").last
    last_cell.evaluate("cell => cell.scrollIntoView({block: 'end', inline: 'end'})")
    assert page.evaluate("byId('matrix').scrollLeft") > 0
    is_on_top = """label => {
      const { x, y, width, height } = label.getBoundingClientRect();
      return label.contains(document.elementFromPoint(x + width / 2, y + height / 2));
    }"""
    for each in (last_cell, *(page.locator(f"#matrix {part} th").last for part in ("thead", "tbody"))):
        assert each.evaluate(is_on_top)


def test_each_line_of_a_text_is_explained(visit, tiny_run, tmp_path):
    page = visit(explain(tmp_path, tiny_run, "--text=The cat is small\n\nI run", "--beam-size=1"))
    assert texts(page, "#sentences button") == ["The cat is small", "I run"]


def test_a_word_is_outlined_over_its_cell_of_a_wide_picture(visit, run_of, tmp_path):
    Image.new("RGB", (600, 300), "white").save(tmp_path / "wide.png")
    record = record_of(visit(explain(tmp_path, run_of("captioning"), "--picture", tmp_path / "wide.png")))
    beam, cells = (
        record["sentences"][0]["beams"][1],
        {" ze": 2 * 8 + 7, "bra": 2 * 8 + 7, " ran": 56, None: 0},
    )
    beam["output"] = [
        beam["output"][0] | {"label": label, "attention": np.eye(64)[cell].tolist()}
        for label, cell in cells.items()
    ]
    (tmp_path / "page.html").write_text(build_page("explain", record), encoding="utf-8")
    page = visit(tmp_path / "page.html")
    page.set_viewport_size({"width": 360, "height": 640})
    assert page.title().startswith("How a caption is chosen")
    assert texts(page, "#gallery bdi") == ["zebra", "ran"]
    pixels = np.array(Image.open(io.BytesIO(page.locator("#source .picture").screenshot())), int)
    assert pixels.shape[1] / pixels.shape[0] == pytest.approx(2, abs=0.05)
    yellow = np.argwhere(pixels[..., 1] - pixels[..., 2] > 80) / pixels.shape[:2] * 8
    assert [*yellow.min(0), *yellow.max(0)] == pytest.approx([2, 7, 3, 8], abs=0.2)
    assert page.evaluate("document.documentElement.scrollWidth") == 360


def test_a_document_scrolls_to_the_attention_and_copied_tokens_are_marked(visit, run_of, tmp_path):
    page = visit(explain(tmp_path, run_of("summarisation"), f"--text={document(0, 50)}", "--beam-size=1"))
    page.set_viewport_size({"width": 360, "height": 300})
    output = record_of(page)["sentences"][0]["beams"][0]["output"][:-1]
    assert page.locator("#output .copied").count() == sum(token["copied"] >= 0.5 for token in output)
    page.evaluate("byId('source').scrollTop = 9999")
    page.locator("#output .piece").nth(1).focus()
    heaviest = int(max(weights := output[1]["attention"], key=weights.get))
    frame, piece = (
        page.locator(each).bounding_box() for each in ("#source", f"#source .piece >> nth={heaviest}")
    )
    assert frame["y"] <= piece["y"] <= frame["y"] + frame["height"] - piece["height"]
    assert page.evaluate("document.documentElement.scrollWidth") == 360


def test_the_policy_stops_a_script_that_is_not_the_pages_own(browser, tmp_path):
    path = explain(tmp_path, "--demo")
    path.write_text(
        path.read_text(encoding="utf-8") + "<script>document.title = 'ran'</script>", encoding="utf-8"
    )
    page = browser.new_page()
    page.goto(path.as_uri())
    assert page.title() == "How a translation is chosen · seq2lab"
    page.close()


def test_the_diagnosis_shows_its_figures_and_markup_stays_text(visit, diagnosed):
    page = visit(diagnosed)
    page.set_viewport_size({"width": 340, "height": 700})
    diagnosis = record_of(page)
    assert texts(page, "section:first-child li") == diagnosis["advice"]
    assert page.text_content("#answer") == diagnosis["answer"]
    assert "/run on in, ref" in page.inner_text("header")
    assert texts(page, "#searches td:nth-child(1)") == [search["name"] for search in diagnosis["searches"]]
    assert texts(page, "#searches td:nth-child(2)") == [
        f"{each['score']:.2f}" for each in diagnosis["searches"]
    ]
    assert texts(page, "#lengths td:nth-child(4)") == [
        f"{each['score']:.2f}" for each in diagnosis["by_length"]
    ]
    assert texts(page, "#sentences article:last-child bdi[lang]")[:2] == [MARKUP, MARKUP]
    assert page.locator("img").count() == 0
    assert page.evaluate("document.documentElement.scrollWidth") == 340


def test_a_thousand_verdicts_can_be_filtered(visit, diagnosed, tmp_path):
    diagnosis = record_of(visit(diagnosed))
    diagnosis["sentences"] = [
        diagnosis["sentences"][0]
        | {"line": n, "source": f"Number {n}.", "verdict": "right" if n % 40 else "model error"}
        | {"greedy": "a big dog runs", "output": "a small cat runs", "reference_score": None}
        | {
            "reference": "the dog undoes it",
            "reference_lost_after": "the dog un",
            "reference_lost_token": "do",
        }
        | {"best": f"best {n}"}
        for n in range(1, 1001)
    ]
    diagnosis["verdicts"] = {"right": 975, "search error": 0, "model error": 25, "undecided": 0}
    diagnosis["greedy_differs"] = [7]
    (tmp_path / "page.html").write_text(build_page("diagnosis", diagnosis), encoding="utf-8")
    page = visit(tmp_path / "page.html")
    assert texts(page, "#verdicts b") == ["97.5%", "0.0%", "2.5%", "0.0%"]
    assert texts(page, "#differences mark") == ["big dog", "small cat"]
    page.press("#filters button:has-text('model error')", "Enter")
    assert texts(page, "#sentences .tag") == ["model error"] * 20
    page.click("#sentences .more")
    assert texts(page, "#sentences .tag") == ["model error"] * 25
    assert not page.is_visible("#sentences .more")
    assert page.evaluate("document.activeElement.textContent").count("Number 840.") == 1
    page.fill("#find", "best 80")
    assert texts(page, "#sentences article:first-child dd:nth-of-type(3) mark") == ["do"]
    page.fill("#find", "number 80.")
    assert texts(page, "#sentences dd:first-of-type") == ["Number 80."]


def test_the_mark_on_a_reference_passes_over_what_is_invisible(visit, diagnosed):
    page = visit(diagnosed)
    for reference, before, token, marked in [
        ("Oui\xa0! un\u202fchat", "Oui ! un", " chat", ("Oui\xa0! un\u202f", "chat", "")),
        ("un gar\xadçon \xa0voit", "un garçon", " vo", ("un gar\xadçon \xa0", "vo", "it")),
        ("un gar\xadçon voit", "un", " garçon", ("un ", "gar\xadçon", " voit")),
        ("Oui\xa0!", "Oui", "\xa0", ("Oui", "\xa0", "!")),
        ("un 猫 dort", "un \ufffd", "", ("un ", "猫", " dort")),
    ]:
        sentence = {"reference": reference, "reference_lost_after": before, "reference_lost_token": token}
        shown = page.evaluate("each => make('p', markedWhereLost(each)).innerHTML", sentence)
        assert shown.replace("&nbsp;", "\xa0") == '{}<mark class="">{}</mark>{}'.format(*marked)


@pytest.fixture(scope="module")
def compared(browser, tiny_run, tmp_path_factory):
    """Of three variants, the first has a model, the second has lost its own, and the third has failed."""
    variants = {"base": 0.6, MARKUP: 0.05, "broken": None}
    test = tuple(f"{sentence} <b>" for sentence in sentences(24))
    sweep = make_sweep(tmp_path_factory.mktemp("sweep"), variants, test=test)
    for job in "01":
        shutil.copytree(tiny_run / "model", sweep / job / "model")
    (sweep / "3" / "metrics.csv").unlink()
    (sweep / "4").mkdir()
    (sweep / "4" / "failure.txt").write_text(MARKUP)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("seq2lab.analysis.comparison.maps.MAPS", 4)
        main(["compare", str(sweep), f"--html={sweep / 'page.html'}"])
    return sweep / "page.html"


def test_the_comparison_shows_its_figures_and_markup_stays_text(visit, compared):
    page = visit(compared)
    record = record_of(page)
    base, rival = record["groups"]
    assert texts(page, "#verdict li") == record["verdict"]
    assert texts(page, "[data-table=scores] td:first-child") == [MARKUP, "base"]
    assert texts(page, "[data-table=scores] td:nth-child(4)") == [
        "{mean:.2f} ± {deviation:.2f}".format(**group["test"]["bleu"]) for group in (rival, base)
    ]
    assert texts(page, "[data-table=differences] .tag.green:visible") == ["better"]
    assert texts(page, "[data-table=left-out] tbody tr:first-child td") == ["broken seed=1", "failed", MARKUP]
    assert page.locator("img:not([src^='data:']), b").count() == 0

    example, card = record["examples"][0], "#examples article:first-child"
    outputs = [output["text"] for output in reversed(example["outputs"])]
    assert texts(page, f"{card} dd bdi") == [example["source"], *example["references"], *outputs]
    assert set(texts(page, f"{card} mark")) == {"x"}
    page.click("#examples .more")
    assert page.locator("#examples article").count() == 6


def test_the_comparisons_pictures_load_switch_and_fit_a_phone(visit, compared):
    page = visit(compared)
    page.set_viewport_size({"width": 340, "height": 700})
    assert page.locator(".plots img:visible").count() == 4
    assert page.evaluate("[...document.images].every((image) => image.naturalWidth > 0)")
    page.press("#curves button:has-text('by time')", "Enter")
    assert page.get_attribute("#curve img", "src") == record_of(page)["plots"]["bleu-by-time"]["image"]
    assert f"no curve in metrics.csv: 1 run of {MARKUP}" in page.text_content("#curve figcaption")

    assert texts(page, "details[open] .maps figcaption") == ["base"]
    assert texts(page, "details[open] .absent")[0].startswith(f"{MARKUP}: No map.")
    picture = page.locator("details[open] .maps img")
    small = picture.bounding_box()["width"]
    picture.click()
    assert picture.bounding_box()["width"] > small
    assert page.evaluate("document.documentElement.scrollWidth") == 340


WIDE_FONT = "document.body.style.fontFamily = 'DejaVu Sans, Verdana, monospace'"
BROKEN_WORDS = """() => {
  const walker = document.createTreeWalker(document.body, NodeFilter.SHOW_TEXT);
  const broken = [];
  while (walker.nextNode()) {
    for (const { 0: word, index } of walker.currentNode.data.matchAll(/(?<!\\S)[A-Za-z]{2,12}(?!\\S)/g)) {
      const range = new Range();
      range.setStart(walker.currentNode, index);
      range.setEnd(walker.currentNode, index + word.length);
      const isProse = walker.currentNode.parentElement.closest("dd, .sentence, #answer, .verdict, .absent");
      const lines = new Set([...range.getClientRects()].map((box) => Math.round(box.top)));
      if (!isProse && lines.size > 1) broken.push(word);
    }
  }
  return broken;
}"""


def tabbed_through(page):
    """The controls and scrolling parts that Tab does not reach."""
    page.evaluate("document.addEventListener('focusin', ({target}) => (target.reached = true))")
    page.evaluate("document.activeElement.reached = true")
    for _ in range(
        page.locator(":is(button, input, select, textarea, summary, [tabindex='0']):visible").count() + 9
    ):
        page.keyboard.press("Tab")
    scrolls = "e.scrollWidth > e.clientWidth + 1 && getComputedStyle(e).overflowX === 'auto'"
    scrolls += " && !e.querySelector('button')"
    needs = (
        f"e => e.checkVisibility() && (e.matches('button, input, select, textarea, summary') || {scrolls})"
    )
    return page.evaluate(
        f"[...document.querySelectorAll('*')].filter({needs}).filter(e => !e.reached).map(e => e.outerHTML)"
    )


@pytest.mark.parametrize("name", ["explained", "diagnosed", "compared"])
def test_a_phone_with_a_wide_font_breaks_no_label_and_the_keyboard_reaches_all(visit, request, name):
    page = visit(request.getfixturevalue(name))
    page.set_viewport_size({"width": 360, "height": 640})
    page.evaluate(WIDE_FONT)
    assert page.evaluate("document.documentElement.scrollWidth") == 360
    assert page.evaluate(BROKEN_WORDS) == []
    assert tabbed_through(page) == []


def test_a_phone_shows_every_cell_and_whole_plots_with_legible_text(visit, compared):
    page = visit(compared)
    page.set_viewport_size({"width": 390, "height": 844})
    page.evaluate(WIDE_FONT)
    ends = "all => all.map(each => each.getBoundingClientRect().right)"
    assert max(page.eval_on_selector_all("td, .plots img", ends)) <= 390
    assert page.locator("[data-table=differences] td:visible").count() == 5
    # The smallest text has 7.5 points, which are 10 pixels at a plot's own size.
    scales = page.eval_on_selector_all(".plots img", "all => all.map(img => img.width / img.naturalWidth)")
    assert scales[0] >= 0.95


def test_a_touch_screen_gets_a_whole_hint_and_the_sums(browser, tmp_path):
    page = browser.new_page(viewport={"width": 360, "height": 640}, has_touch=True, is_mobile=True)
    page.goto(explain(tmp_path, "--demo").as_uri())
    assert page.inner_text("#words .faint").startswith("Point at a token of the output. The bar")
    assert "rounded" in page.inner_text(".legend")
    assert "0.00 − 0.92" in page.inner_text("#candidates")
    page.close()


@pytest.fixture
def page(browser):
    """Afterwards checks that no script failed."""
    page, errors = browser.new_page(viewport={"width": 360, "height": 640}), []
    page.on("pageerror", lambda error: errors.append(error))
    yield page
    page.close()
    assert errors == []


@pytest.fixture
def live(page):
    with ExitStack() as stack:

        def open_page(run):
            served = stack.enter_context(serving(run))
            page.goto(f"http://127.0.0.1:{served.port}/?token={TOKEN}")
            page.evaluate(WIDE_FONT)
            return page, served.server.translator

        yield open_page


def test_the_live_page_recovers_from_a_restart_by_itself(page, tiny_run, run_of):
    text = "The cat sees a red apple."
    with serving(tiny_run) as served:
        page.goto(f"http://127.0.0.1:{served.port}/?token={TOKEN}")
    page.fill("#text", text)
    page.get_by_text("does not answer").wait_for()
    with serving(tiny_run, served.port, beam_size=4, min_length=25) as again:
        page.locator("#source", has_text=text).wait_for()
        page.get_by_text("at least 25 tokens").wait_for()
        page.locator("#results tr.chosen td:first-child", has_text="4").wait_for()
        [expected] = again.server.translator.translate([text], beam_size=4, min_length=25)
        assert page.text_content("#answer") == expected
        assert not page.get_by_text("does not answer").is_visible()
    with serving(run_of("captioning"), served.port):
        page.locator("#picture-field").wait_for()


def test_the_live_page_says_when_it_waits(page, tiny_run):
    with serving(tiny_run) as served:
        page.clock.install()
        page.goto(f"http://127.0.0.1:{served.port}/?token={TOKEN}")
        served.server.worker._thread.submit((free := threading.Event()).wait, 30)
        page.fill("#text", "I run.")
        page.clock.run_for(2000)
        page.get_by_text("Waiting for the server").wait_for()
        free.set()
        page.locator("#source", has_text="I run.").wait_for()
        assert page.text_content("#connection") == ""


def test_the_place_outlasts_a_change_of_beam_and_the_result_going_back(live, tiny_run):
    page, _ = live(tiny_run)
    page.fill("#text", "The cat is small\nThe dog sees a red apple")
    page.click("#sentences button:nth-child(2)")
    page.click("#next")
    page.select_option("#beam", "3")
    page.locator("#results tr.chosen td:first-child", has_text="3").wait_for()
    assert page.text_content("#sentence-number") == "Sentence 2 of 2"
    assert page.text_content("#position").startswith("Step 2 ")
    page.goto(page.url.partition("?")[0])
    assert page.inner_text("p").startswith("The token is missing")
    page.go_back()
    page.locator("#source", has_text="The cat is small").wait_for()


def test_only_a_new_picture_changes_the_result(live, run_of, tmp_path):
    page, _ = live(run_of("captioning"))
    paste = """file => {
      const clipboardData = new DataTransfer();
      if (file) clipboardData.items.add(new File([new Uint8Array(file)], "pasted.png"));
      else clipboardData.setData("text/plain", "words");
      document.dispatchEvent(new ClipboardEvent("paste", { clipboardData }));
    }"""
    Image.new("RGB", (60, 40), "blue").save(path := tmp_path / "blue.png")
    page.set_input_files("#file", path)
    page.drag_and_drop("#source .picture", "#words-heading")
    page.evaluate(paste)
    assert page.is_visible("#source img[alt='blue.png']") and page.text_content("#message") == ""
    assert page.input_value("#file") == ""  # so choosing the same file again is a change
    page.evaluate(paste, list(path.read_bytes()))
    page.locator("#source img[alt='pasted.png']").wait_for()
    assert page.inner_text("#picture-field").endswith("pasted.png")


def test_typing_shows_the_translation_and_its_map_by_keyboard_alone(live, tiny_run):
    page, translator = live(tiny_run)
    text = "A cat sees a baby"  # it has the letters that are keys of the page
    page.locator("#text:focus").wait_for()
    page.keyboard.type(text)
    page.locator("#source", has_text=text).wait_for()
    found = translator.attention(text)
    assert page.text_content("#answer") == translator.translate([text])[0]
    drawn = page.eval_on_selector_all(
        "#matrix tbody td", "all => all.map(td => +td.style.getPropertyValue('--weight'))"
    )
    assert drawn == pytest.approx(found.weights.flatten(), abs=1e-4)
    page.keyboard.press("Tab")
    page.keyboard.press("ArrowDown")
    page.locator("#results tr.chosen td:first-child", has_text="3").wait_for()
    assert page.text_content("#answer") == translator.translate([text], beam_size=3)[0]
    assert page.evaluate(BROKEN_WORDS) == []

    page.fill("#text", "<img src=x onerror=alert(1)>")
    page.locator("#source", has_text="<img src=x onerror=alert(1)>").wait_for()
    assert page.locator("img").count() == 0
    assert page.evaluate("document.documentElement.scrollWidth") == 360
    page.fill("#text", "ж" * 300)
    page.locator("#message", has_text="over 200").wait_for()
    assert not page.is_visible("main") and page.text_content("#answer") == ""


def test_a_dropped_picture_gets_its_caption_and_maps(live, run_of, tmp_path):
    page, translator = live(run_of("captioning"))
    Image.new("RGB", (60, 40), "blue").save(path := tmp_path / "blue.png")
    drop = """bytes => {
      const dataTransfer = new DataTransfer();
      dataTransfer.items.add(new File([new Uint8Array(bytes)], "<b>.png"));
      document.body.dispatchEvent(new DragEvent("drop", { dataTransfer, bubbles: true }));
    }"""
    page.evaluate(drop, list(path.read_bytes()))
    page.locator("#source img").wait_for()
    [caption] = translator.translate([path])
    assert page.text_content("#answer") == caption
    assert texts(page, "#gallery bdi") == caption.split()
    assert page.get_attribute("#source img", "alt") == "<b>.png"
    page.evaluate(drop, list(b"not a picture"))
    page.locator("#message", has_text="is not a picture").wait_for()


def test_the_grid_chooses_the_map_and_the_choice_outlasts_typing(live, tmp_path):
    page, translator = live(train(tmp_path / "run", "model/decoder=transformer", "model.decoder.layers=2"))
    page.fill("#text", "I run.")
    page.locator("#source", has_text="I run.").wait_for()
    assert page.locator("#grid canvas").count() == 2 * (1 + 4)
    assert page.text_content("#map .which") == f" · {translator.attention('I run.').choice}"
    page.get_by_title("layer 1, head 3").check()
    for shift, text in ((False, "The cat is small."), (True, "The dog is big.")):
        page.set_checked("#shift", shift)
        page.fill("#text", text)
        page.locator("#source", has_text=text).wait_for()
        found = translator.attention(text, layer=1, head=3, shift=shift)
        cells = page.eval_on_selector_all("#matrix tbody td", "cells => cells.map(cell => cell.title)")
        assert [float(cell.strip("%")) / 100 for cell in cells] == pytest.approx(
            found.weights.ravel(), abs=1e-3
        )
        assert page.text_content("#map .which") == f" · {found.choice}"


def test_the_probe_page_shows_its_record_and_keeps_text_as_text(tiny_run, tmp_path, visit, capsys):
    (lines := tmp_path / "<b>lines").write_text(f"{SENTENCES[0]}\n<img src=x>\n", encoding="utf-8")
    main(["probe", str(tiny_run), f"--input={lines}", "--json", f"--html={tmp_path / 'probe.html'}"])
    found, page = json.loads(capsys.readouterr().out), visit(tmp_path / "probe.html")
    assert page.inner_text("#verdict") == found["verdict"] and "<b>lines" in page.inner_text("header")
    assert f"{found['figures']['faithfulness']['value']:.1%}".lstrip("-") in page.inner_text("tr.chosen")
    assert page.locator("article").count() == 2 and "<img src=x>" in page.inner_text("#sentences")
