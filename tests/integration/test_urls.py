"""Video over HTTP, and what a URL may give away."""

import io
import socket
import threading
import time
from contextlib import contextmanager, suppress
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from streamocr import InputError, Pipeline
from streamocr.pipeline.sources.inputs import single
from streamocr.pipeline.sources.network.urls import as_url, redacted
from support import encoded, film, page, records, spans, streamocr, subtitled, timeline

CUES = [(0.4, 1.2, "First line here"), (2.6, 3.6, "And then another")]
paint = subtitled(CUES)


@pytest.mark.parametrize(
    ("typed", "shown"),
    [
        ("rtsp://admin:SECRET@10.0.0.5:554/a/101", "rtsp://10.0.0.5:554/a/101"),
        (" RTSP://admin:SE@CRET@cam/a\n", "rtsp://cam/a"),
        ("rtsp://admin:SE#CR/E?T@[::1]:554/a", "rtsp://[::1]:554/a"),
        ("rtsp://admin:123/SECRET@cam/a", "rtsp://***"),
        ("rtsp:/admin:SECRET@cam/a", "rtsp://cam/a"),
        ("rtsp://cam/real?channel=2&subtype=0&pw=SECRET", "rtsp://cam/real?channel=2&subtype=0"),
        ("rtsp://cam/user=admin&password=SECRET&channel=1.sdp", "rtsp://cam/user***"),
        ("rtsps://nvr:7441/5nPr7RCmueGTKMP7?enableSrtp", "rtsps://nvr:7441/***"),
        (
            "https://cdn/lecture_2024_01_15.mp4?Signature=SECRET#t",
            "https://cdn/lecture_2024_01_15.mp4",
        ),
        ("srt://host:9000?passphrase=SECRET", "srt://host:9000"),
        ("udp://@239.0.0.1:1234", "udp://239.0.0.1:1234"),
        ("ftp://me:SECRET@host/a.mp4", "ftp://host/a.mp4"),
        ("\u201crtsp://admin:SECRET@cam/a\u201d", "rtsp://cam/a"),
        ("rtsp//admin:SECRET@cam/a", "rtsp//admin:***@cam/a"),
        ("rtsp:admin:SE@CRET@cam/a", "rtsp:***@cam/a"),
        ("admin:SECRET@cam:554/a", "admin:***@cam:554/a"),
        ("u:SECRET@cam/a", "u:***@cam/a"),
        ("cam:554/a?user=me@home&pw=SECRET", "cam:***"),
        ("rtsp//cam/user=admin&pwd=SECRET", "rtsp//cam/user***"),
        ("rtmp//host/live/5nPr7RCmueSECRET7", "rtmp//host/live/***"),
        ("cam/live?user=admin&pw=SECRET", "cam/live?***"),
        ("cam/user=admin&password=SECRET", "cam/user=admin&password=***"),
        ("C:\\me@home\\scan?.png", "C:\\me@home\\scan?.png"),
    ],
)
def test_what_is_shown_of_a_url(typed, shown):
    assert redacted(typed) == single(typed).name == shown
    assert "SECRET" not in repr(single(typed)) + repr(single(Path(typed)))


@given(st.text("@:/?#%&=[] 1a", max_size=6), st.text("@:/?#%&=[] 1a", max_size=6))
def test_no_password_shows_whatever_is_in_it(before, after):
    assert "SECRET" not in repr(as_url(f"rtsp://admin:{before}SECRET{after}@cam:554/stream"))


@pytest.mark.parametrize("before", ["", "serve", "export", "run a.png --config", "run a.png -o"])
def test_a_url_in_the_wrong_place_shows_no_password(before):
    done = streamocr(*before.split(), "rtsp://admin:SECRET@127.0.0.1:1/a?pw=SECRET")
    assert (done.returncode, "127.0.0.1" in done.stderr, "SECRET" in done.stderr) == (
        2,
        True,
        False,
    )


class Files(SimpleHTTPRequestHandler):
    """Serves ranges, and an MJPEG camera."""

    def send_head(self):
        if self.path.startswith("/camera"):
            return self.be_a_camera()
        path = Path(self.translate_path(self.path))
        if not path.is_file():
            return self.send_error(404)
        data = path.read_bytes()
        first, _, last = self.headers.get("Range", "bytes=0-")[6:].partition("-")
        start, end = int(first), int(last or len(data) - 1) + 1
        self.send_response(206)
        self.send_header("Content-Range", f"bytes {start}-{end - 1}/{len(data)}")
        self.send_header("Content-Length", end - start)
        self.end_headers()
        return io.BytesIO(data[start:end])

    def be_a_camera(self):
        self.send_response(200)
        self.send_header("Content-Type", "multipart/x-mixed-replace; boundary=frame")
        self.end_headers()
        jpeg = encoded(page("Loading bay"), "JPEG")
        head = f"--frame\r\nContent-Type: image/jpeg\r\nContent-Length: {len(jpeg)}\r\n\r\n"
        while True:
            self.wfile.write(head.encode() + jpeg + b"\r\n")
            time.sleep(0.2)

    def handle(self):
        with suppress(OSError):
            super().handle()

    def log_message(self, *_):
        pass


@contextmanager
def serving(folder, tls=None, handler=Files):
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(handler, directory=folder)) as server:
        if tls:
            server.socket = tls.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=[0.05]).start()
        try:
            yield f"http{'s' * bool(tls)}://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()


@pytest.fixture
def site(tmp_path):
    with serving(tmp_path) as address:
        yield address


@pytest.mark.parametrize("name", ["a.mp4", "a.avi", "a.ts", "a.m3u8"])
async def test_a_video_with_an_end_is_read_whole_and_ends(tmp_path, site, name):
    film(tmp_path / name, paint, 4)
    found = await records(f"{site}/{name}?token=SECRET")
    assert (timeline(found), len(found), found[0].source) == (CUES, 2, f"{site}/{name}")
    assert found[0].started_at is None
    assert await spans(f"{site}/{name}", start=2.8) == [(2.8, 3.6, CUES[1][2])]


async def test_a_server_that_cannot_go_back_to_an_mp4s_start(tmp_path):
    film(tmp_path / "a.mp4", paint, 8)
    with serving(tmp_path, handler=SimpleHTTPRequestHandler) as site:
        assert await spans(f"{site}/a.mp4") == CUES
        (tmp_path / "a.mp4").rename(tmp_path / "download")
        assert await spans(f"{site}/download") == CUES


async def test_a_server_that_never_answers_has_a_deadline():
    with socket.create_server(("127.0.0.1", 0)) as mute:
        url = f"http://127.0.0.1:{mute.getsockname()[1]}/a.mp4"
        (error,) = await records(url, {"video": {"open_timeout": 0.5}})
    assert (error.code, "timed out" in error.message) == ("unreachable", True)


async def test_more_cameras_than_there_are_turns_for_downloads(site):
    urls, seen = [f"{site}/camera{number}" for number in range(6)], set()
    async with Pipeline() as ocr, ocr.stream(urls, updates=True) as stream:
        async for record in stream:
            if len(seen := seen | {record.source}) == len(urls):
                break
        assert [each.live and each.connected for each in stream.progress.values()] == [True] * 6


async def test_a_sender_that_changes_its_size(tmp_path, site):
    first = film(tmp_path / "a.flv", paint, 2).read_bytes()
    second = film(tmp_path / "b.flv", lambda time: paint(time + 2).resize((960, 540)), 2, offset=2)
    (tmp_path / "both.flv").write_bytes(first + second.read_bytes()[13:])
    found = await spans(f"{site}/both.flv")
    assert [text for *_, text in found] == [text for *_, text in CUES]


async def test_a_phone_video_is_turned(tmp_path, site):
    def stored(time):
        return paint(time).transpose(Image.Transpose.ROTATE_90)

    film(tmp_path / "a.mov", stored, 4, setup=lambda stream: stream.set_display_rotation(-90))
    found = await records(f"{site}/a.mov")
    assert (timeline(found), found[0].box[0][1] > 280) == (CUES, True)


async def test_an_mjpeg_camera_is_timed_by_arrival(site):
    async with Pipeline() as ocr, ocr.stream(f"{site}/camera", updates=True) as stream:
        async for record in stream:
            if record.type == "open":
                stream.finish()
    assert (record.type, record.text, record.start) == ("span", "Loading bay", 0)
    assert record.ended_at > record.started_at


async def test_what_is_no_video_is_an_error_and_is_not_tried_again(tmp_path, site):
    (tmp_path / "index.html").write_text("<html>Welcome</html>" * 99)
    whole = film(tmp_path / "a.mp4", paint, 9, options={"movflags": "faststart"}).read_bytes()
    (tmp_path / "cut.mp4").write_bytes(whole[: len(whole) * 2 // 3])
    urls = [f"{site}/{name}" for name in ("missing.mp4", "missing", "index.html", "cut.mp4")]
    found = await records([*urls, "file:///a.mp4"])
    assert {r.source.rpartition("/")[2]: r.code for r in found if r.type == "error"} == {
        "missing.mp4": "not_found",
        "missing": "not_found",
        "index.html": "unsupported",
        "cut.mp4": "damaged",
        "a.mp4": "unsupported",
    }
    assert timeline(found) == CUES
    async with Pipeline() as ocr:
        with pytest.raises(InputError, match="use stream") as refusal:
            await ocr.read(f"{site}/a.mp4?token=SECRET")
    assert "SECRET" not in str(refusal.value)


async def test_a_playlist_opens_no_local_file_and_a_local_one_opens_nothing(tmp_path, site):
    private = film(tmp_path / "private.ts", paint, 4)
    playlist = "#EXTM3U\n#EXT-X-TARGETDURATION:4\n#EXTINF:4,\n{}\n#EXT-X-ENDLIST\n".format
    lists = {
        "file.m3u8": playlist(f"file://{private}"),
        "crypto.m3u8": playlist(f"crypto+file://{private}"),
        "cache.m3u8": playlist(f"cache:file://{private}"),
        "concat.m3u8": playlist(f"concat:{private}"),
        "script.m3u8": f"ffconcat version 1.0\nfile file:{private}\n",
        "honest.m3u8": playlist(f"{site}/private.ts"),
    }
    for name, text in lists.items():
        (tmp_path / name).write_text(text)
    *hostile, honest = (f"{site}/{name}" for name in lists)
    assert await spans(honest) == CUES

    local = [tmp_path / "honest.m3u8", lists["honest.m3u8"].encode()]
    async with Pipeline(video={"open_timeout": 60}) as ocr, ocr.stream(hostile + local) as stream:
        assert [(await anext(stream)).type for _ in range(7)] == ["error"] * 7
