"""Text in other scripts: the message about it, and a recogniser for each source."""

import asyncio
import json
import shutil
import sqlite3
import subprocess
import threading
from contextlib import closing

import pytest
from PIL import Image, ImageOps

from hub import snapshot
from serving import config_file, serving
from streamocr import ConfigError, InputError, Pipeline
from streamocr.pipeline.engine.plan import Planner
from streamocr.stages.models import catalog, dictionary
from support import COMMAND, DATA, encoded, film, footage, page, records, streamocr, subtitle, texts

FOREIGN = ("russian", "korean", "vietnamese", "greek", "arabic", "thai", "hindi")
ROWS = (*FOREIGN, "inset", "accents", "formula")  # of scripts.png
CYRILLIC = str.maketrans("ehlo", "ёжлю")


def row(name):
    top = 50 * ROWS.index(name)
    return Image.open(DATA / "scripts.png").convert("L").crop((0, top, 600, top + 50))


def notice(name):
    picture = page("Library notice", size=(600, 140))
    picture.paste(row(name), (0, 75))
    return picture


def kinds(found):
    return [getattr(record, "code", record.type) for record in found]


@pytest.fixture(scope="module")
def models(hub_cache, tmp_path_factory):
    """With a stand-in for the Russian recogniser: the tiny one, with some Cyrillic letters."""
    folder = tmp_path_factory.mktemp("models")
    for name, repository in zip(("det", "rec"), catalog.repositories("small", None), strict=True):
        shutil.copytree(snapshot(hub_cache, repository), folder / name)
    shutil.copytree(
        snapshot(hub_cache, catalog.repositories("tiny", None)[1]), folder / "eslav_rec"
    )
    graph = folder / "eslav_rec/inference.onnx"
    alphabet = [letter.translate(CYRILLIC) for letter in dictionary.alphabet_beside(graph)]
    dictionary.write_beside(graph, alphabet)
    return folder


async def test_another_script_is_left_out_with_a_warning_and_the_rest_is_given():
    async with Pipeline() as ocr:
        for name in FOREIGN:
            frame = await ocr.read(notice(name))
            assert (name, texts(frame)) == (name, ["Library notice"])
            assert "`language`" in frame.warning
            assert all(y > 65 for box in frame.unread for _, y in box)
        frame = await ocr.read(notice("inset"))
        assert (texts(frame)[1], len(frame.unread)) == ("Please send it to by Monday", 1)
        for name in ("accents", "formula"):
            frame = await ocr.read(notice(name))
            assert (len(frame.lines), frame.unread, frame.warning) == (2, None, None)


async def test_each_source_of_a_stream_is_told_once_before_its_first_such_page():
    pages = [notice("russian"), notice("korean")]
    book = encoded(page("Cover"), "TIFF", save_all=True, append_images=pages)
    found = await records([book, page("Plain"), book])
    one = ["frame", "language", "frame", "frame"]
    assert kinds(found) == [*one, "frame", *one]
    assert [bool(it.unread) for it in found[:4] if it.type == "frame"] == [False, True, True]


def captioned(path, *names):
    """A second of each row over moving footage, and then one of English."""

    def paint(time):
        image = footage(time)
        if time >= len(names):
            return subtitle(image, "Back in English")
        image.paste((20, 20, 20), (20, 290, 620, 340))
        image.paste("white", (20, 290), ImageOps.invert(row(names[int(time)])))
        return image

    return film(path, paint, len(names) + 1)


@pytest.mark.parametrize("name", ["russian", "vietnamese"])
async def test_a_video_is_told_once_also_when_it_resumes(tmp_path, name):
    video, settings = captioned(tmp_path / "a.mp4", name, "korean"), {"video": {"sweep": 0.5}}
    found = await records(video, settings, updates=True)
    assert kinds(found).count("language") == 1
    assert [it.text for it in found if it.type == "span"] == ["Back in English"]
    after = found[kinds(found).index("language") :]
    checkpoint = next(it for it in after if it.type == "checkpoint")
    assert kinds(await records(video, settings, resume=checkpoint)) == ["span"]


def test_a_killed_run_stores_and_prints_the_message_once(tmp_path):
    first, *rest = [notice("russian")] * 30
    first.save(tmp_path / "book.tif", save_all=True, append_images=rest)
    command = [COMMAND, "run", "book.tif", "-oa.db"]
    with subprocess.Popen(command, cwd=tmp_path, stderr=subprocess.PIPE, text=True) as process:
        assert any("`language`" in line for line in process.stderr)
        process.kill()
    result = streamocr(*command[1:], cwd=tmp_path)
    assert (result.returncode, result.stderr.count("`language`")) == (1, 1)
    with closing(sqlite3.connect(tmp_path / "a.db")) as db:
        stored = [json.loads(text)["type"] for (text,) in db.execute("SELECT json FROM records")]
    assert stored == ["error", *["frame"] * 30]


async def test_languages_run_side_by_side_and_a_missing_one_fails_only_its_source(models):
    async with Pipeline(models=models) as ocr:
        assert list(ocr.stats().scopes) == ["detector", "recognizer"]
        reads = (ocr.read(page("hello"), language=it) for it in ("RU", "ko", None, "uk", "en"))
        russian, korean, *others = await asyncio.gather(*reads, return_exceptions=True)
        assert [it.text for it in (russian, *others)] == ["жёллю", "hello", "жёллю", "hello"]
        assert isinstance(korean, InputError)
        assert "language 'ko'" in str(korean)
        assert list(ocr.stats().scopes)[2:] == ["recognizer_eslav"]
        with pytest.raises(ConfigError, match="Vietnamese"):
            await ocr.read(page("hello"), language="vi")


async def test_a_recogniser_is_sought_once_whoever_leaves_meanwhile(models, monkeypatch):
    asked, begun, gate = [], threading.Event(), threading.Event()

    def recognizer(planner, language, real=Planner.recognizer):
        asked.append(language)
        begun.set()
        gate.wait()
        return real(planner, language)

    monkeypatch.setattr(Planner, "recognizer", recognizer)
    async with Pipeline(models=models) as ocr:
        first = asyncio.ensure_future(ocr.read(page("hello"), language="ru"))
        await asyncio.to_thread(begun.wait)
        assert (await ocr.read(page("hello"))).text == "hello"
        first.cancel()
        gate.set()
        assert (await ocr.read(page("hello"), language="ru")).text == "жёллю"
        async with ocr.stream([page("hello")] * 5, language="ko") as stream:
            assert kinds([record async for record in stream]) == ["failed"] * 5
    assert asked == ["ru", "ko"]


@pytest.mark.parametrize("flags", [[], ["--ray=local", "--ray-workers=1"]])
def test_each_configured_input_has_its_own_language(models, tmp_path, flags):
    page("hello").save(tmp_path / "a.png")
    notice("korean").save(tmp_path / "b.png")
    inputs = [{"input": "a.png", "language": it} for it in ("ru", "ko", "en")]
    config = config_file(tmp_path, models=models, inputs=[*inputs, "b.png"])
    found = map(json.loads, streamocr("run", config, *flags).stdout.splitlines())
    given = [it.get("code") or it["lines"][0]["text"] for it in found]
    assert given == ["жёллю", "failed", "hello", "language", "Library notice"]


def test_prepare_copies_the_recogniser_that_the_flag_then_selects(models, tmp_path):
    flags = "--language", "ru"
    assert streamocr("prepare", *flags, "--models", models, "--to", tmp_path).returncode == 0
    result = streamocr(
        "run", "-", *flags, "--models", tmp_path, input=encoded(page("hello")), text=False
    )
    assert "жёллю" in result.stdout.decode()


def test_the_service_takes_a_language_and_warns_without_failing_the_job(models, tmp_path):
    hello, russian = encoded(page("hello")), encoded(notice("russian"))
    with serving(tmp_path, "--models", models) as served:
        assert "`language`" in served.send_file("/v1/ocr", russian).json()["warning"]
        job = served.ended(served.submit(russian))
        assert (job["state"], job["error"]) == ("done", None)
        assert [it.get("message") for it in served.records(job["id"])] == [job["warning"], None]
        job = served.ended(served.submit(hello, language="ru"))
        assert served.records(job["id"])[0]["lines"][0]["text"] == "жёллю"
        assert "language 'ko'" in served.ended(served.submit(hello, language="ko"))["error"]
        for route in ("/v1/ocr", "/v1/jobs"):
            assert served.send_file(route, hello, language="../eslav_rec").status_code == 422


def test_a_damaged_tiny_detector_is_not_opened_for_stills_and_only_slows_video(models, tmp_path):
    shutil.copytree(models, tmp_path / "models")
    (tmp_path / "models/tiny_det.onnx").write_bytes(b"rot")
    page("hello").save(tmp_path / "a.png")
    still, video = (
        streamocr("run", it, "--models=models", cwd=tmp_path)
        for it in ("a.png", captioned(tmp_path / "a.mp4"))
    )
    assert ("hello" in still.stdout, "slower" in still.stderr) == (True, False)
    assert ("Back in English" in video.stdout, video.stderr.count("slower")) == (True, 1)
