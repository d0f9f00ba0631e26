"""The web page in Chromium."""

from contextlib import contextmanager

from playwright.sync_api import expect, sync_playwright
from test_service import RECEIPT, pdf

from cameras import LABEL, Cameras, clock_film
from programs import program
from serving import DEADLINE, config_file, serving
from support import SAMPLES, encoded, page

MARKUP = "<img src=x onerror=alert(1)>"

expect.set_options(timeout=DEADLINE * 1000)


@contextmanager
def browsing(service, **options):
    """Fails on a script error, an alert or a request to any other address."""
    faults, home = [], str(service.base_url)
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=program("chromium"))
        tab = browser.new_page(**options)
        tab.set_default_timeout(DEADLINE * 1000)
        tab.on("pageerror", lambda error: faults.append(error))
        tab.on("dialog", lambda dialog: faults.append(dialog))
        tab.on("console", lambda line: "Content Security" in line.text and faults.append(line.text))
        tab.on("request", lambda request: home in request.url or faults.append(request.url))
        tab.goto(home)
        yield tab
    assert faults == []


def drop(tab, name, content, type):
    script = """([name, bytes, type]) => {
        const dataTransfer = new DataTransfer();
        dataTransfer.items.add(new File([new Uint8Array(bytes)], name, { type }));
        document.dispatchEvent(new DragEvent("drop", { dataTransfer }));
    }"""
    tab.evaluate(script, [name, list(content), type])


def test_the_page_reads_shows_jobs_and_searches(tmp_path):
    program("chromium")
    with serving(tmp_path, token="s3cret") as service, browsing(service) as tab:
        for token in ("wrong", "s3cret"):
            tab.fill("#token", token)
            tab.press("#token", "Enter")
            expect(tab.locator("#refused")).to_be_visible(visible=token == "wrong")
        expect(tab.locator("#health")).to_have_text("ready")

        drop(tab, "receipt.png", RECEIPT, "image/png")
        expect(tab.locator("#lines li").first).to_have_text("Harbour Cafe")
        expect(tab.locator("#picture polygon")).to_have_count(9)
        expect(tab.locator("#picture img")).to_have_js_property("naturalWidth", 520)
        picture, box = (
            tab.locator(f"#picture {each}").first.bounding_box() for each in ("img", "polygon")
        )
        assert abs(box["x"] + box["width"] / 2 - picture["x"] - picture["width"] / 2) < 8

        tab.set_input_files("#file", SAMPLES / "train.mp4")
        expect(tab.locator("#lines li").last).to_have_text("00:05.2Run!")
        with tab.expect_download() as download:
            tab.locator("#jobs li", has_text="train.mp4").get_by_text("srt").click()
        assert "00:00:05,200 --> 00:00:05,600" in download.value.path().read_text()
        tab.fill("#query", "form 8")
        expect(tab.locator("#hits li")).to_have_text(["Meet me on platform 8.train.mp400:03.6"])

        service.submit(encoded(page("Say <b>hello</b> & go")), name=MARKUP)
        expect(tab.locator("#jobs li", has_text=MARKUP)).to_contain_text("done")
        tab.fill("#query", "hello")
        expect(tab.locator("#hits li")).to_contain_text([f"<b>hello</b> & go{MARKUP}"])
        expect(tab.locator("#jobs img, #hits img, #hits b")).to_have_count(0)

        drop(tab, "notes.png", b"no picture", "image/png")
        expect(tab.locator("#jobs li").first).to_contain_text("not an image")

        service.submit(pdf(*["Endless"] * 500), "long.pdf")
        job = tab.locator("#jobs li", has_text="long.pdf")
        expect(job.locator("progress[value^='0.']")).to_be_visible()
        expect(tab.locator("#stages li")).to_have_count(18)  # with the tiny detector's
        expect(tab.locator("#stages .bottleneck")).to_have_count(1)
        job.get_by_text("Cancel").click()
        expect(job).to_contain_text("cancelled")


def test_the_page_shows_a_cameras_text_and_its_outage(tmp_path):
    program("chromium")
    with Cameras(tmp_path, {"gate": clock_film(tmp_path / "a.mp4", 4)}) as cameras:
        config = config_file(tmp_path, inputs=[{"input": cameras.url("gate"), "name": "gate"}])
        with serving(tmp_path / "data", config) as service, browsing(service) as tab:
            expect(tab.locator("#cameras li")).to_contain_text(LABEL)
            expect(tab.locator("#cameras .badge")).to_have_text("live")
            cameras.kill()
            expect(tab.locator("#cameras .badge")).to_have_text("offline")
