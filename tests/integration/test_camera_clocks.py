"""Cameras whose timestamps do not keep to the time of day."""

import time
from datetime import UTC, datetime

import av
import pytest
from test_urls import Files, serving

from cameras import clock_film
from streamocr import Pipeline
from streamocr.pipeline.sources.network.remote import Missed
from streamocr.pipeline.video.gaps import GapBook
from support import RATE, records


def camera(path, speed, pause, sent, held=range(0)):
    """Sends the film over and over, and notes when each time begins."""
    with av.open(path) as container:
        starts = sorted(packet.pos for packet in container.demux() if packet.size)
    data = path.read_bytes()
    frames = [data[a:b] for a, b in zip([0, *starts[1:]], [*starts[1:], None], strict=True)]

    class Camera(Files):
        def be_a_camera(self):
            self.send_response(200)
            self.end_headers()
            while True:
                sent.append(datetime.now(UTC))
                began = time.monotonic()
                for number, frame in enumerate(frames, 1):
                    self.wfile.write(frame)
                    due = (held.stop if number in held else number) / RATE / speed
                    time.sleep(max(began + due - time.monotonic(), 0))
                time.sleep(pause)

    return Camera


@pytest.mark.parametrize(("speed", "pause"), [(1, 3), (0.5, 0)])
async def test_wall_clock_times_follow_the_arrivals(tmp_path, speed, pause):
    film, sent, found = clock_film(tmp_path / "a.ts", 3, (400, 128)), [], []
    with serving(tmp_path, handler=camera(film, speed, pause, sent)) as site:
        async with Pipeline() as ocr, ocr.stream(f"{site}/camera", updates=True) as stream:
            async for record in stream:
                found.append(record)
                if record.type == "open" and record.text == "12:00:01" and len(sent) >= 3:
                    latest = record.started_at - sent[-1]
                    stream.finish()
    assert latest.total_seconds() == pytest.approx(1 / speed, abs=1)
    stalls = [it.end - it.start for it in found if it.type == "gap" and it.reason == "silent"]
    assert stalls[-1:] == pytest.approx([pause] if pause else [], abs=1)


async def test_frames_that_were_only_held_up_leave_no_gap(tmp_path):
    film, sent = clock_film(tmp_path / "a.ts", 8, (400, 128)), []
    with serving(tmp_path, handler=camera(film, 1, 0, sent, held=range(75, 135))) as site:
        found = await records(f"{site}/camera", end=7)
    assert [it for it in found if it.type == "gap" and it.reason == "silent"] == []
    assert [it.start for it in found if getattr(it, "text", "") == "12:00:06"] == [
        pytest.approx(6, abs=0.5)
    ]


def test_gaps_that_are_close_are_one_and_none_overlap():
    book = GapBook()
    missed = [(0, 1, "hurried"), (1.5, 2, "hurried"), (1.8, 4, "behind"), (3, 4, "hurried")]
    given = [gap for each in missed for gap in book.add(Missed(*each))]
    assert (given, list(book.due(4.5))) == ([(0, 2, "hurried")], [])
    assert list(book.due(5.5)) == [(2, 4, "behind")]
