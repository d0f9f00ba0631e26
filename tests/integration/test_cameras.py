"""Live sources, against a real server on loopback that is killed and stalled."""

import asyncio
import gc
import logging
import re
import signal
import socket
import threading
from collections import Counter
from contextlib import asynccontextmanager
from datetime import UTC, datetime
from itertools import pairwise

import av
import psutil
import pytest

from cameras import LABEL, PASSWORD, PROTOCOLS, Cameras, clock_film, free_port, playing
from gated import until
from streamocr import Pipeline, from_json, to_json
from streamocr.pipeline.sources.frames import TimedFrame
from streamocr.pipeline.video.patch import Patch
from streamocr.pipeline.video.track import Track
from support import SAMPLES

PATIENCE = 120
EAGER = {"longest_retry": 1, "open_timeout": 60}


@pytest.fixture(scope="module")
def clock(tmp_path_factory):
    return clock_film(tmp_path_factory.mktemp("films") / "clock.mp4")


@pytest.fixture
def cameras(tmp_path, clock):
    with Cameras(tmp_path, {"gate": clock}) as served:
        yield served


class Viewer:
    """Takes a stream's records in the background."""

    def __init__(self, stream):
        self.stream, self.records = stream, []

    def of(self, kind, text=None):
        found = [record for record in self.records if record.type == kind]
        return [record for record in found if text is None or record.text == text]

    @property
    def outages(self):
        """A busy machine adds other gaps."""
        return [gap for gap in self.of("gap") if gap.reason not in ("behind", "hurried")]

    async def until(self, condition):
        await until(condition, PATIENCE)

    async def until_all_show_the_label(self, count, times=1):
        def shown():
            opened = Counter(record.source for record in self.of("open", LABEL))
            return len(opened) == count and min(opened.values()) >= times

        await self.until(shown)

    async def until_all_are_down(self):
        await self.until(lambda: all(each.problem for each in self.stream.progress.values()))

    async def take(self):
        async for record in self.stream:
            self.records.append(record)


@asynccontextmanager
async def viewing(inputs, video=EAGER, **options):
    async with Pipeline(video=video) as ocr, ocr.stream(inputs, updates=True, **options) as stream:
        viewer = Viewer(stream)
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(viewer.take())
            yield viewer
            stream.finish()
    assert not relays()


def relays():
    return [p for p in psutil.Process().children() if "relay.py" in " ".join(p.cmdline())]


async def test_each_protocol_is_killed_and_stalled_and_gives_one_gap_for_each(
    tmp_path, clock, caplog, capfd
):
    caplog.set_level(logging.DEBUG)
    udp = f"udp://127.0.0.1:{free_port(socket.SOCK_DGRAM)}"
    sending = "-f", "mpegts", f"{udp}?pkt_size=1316&localaddr=127.0.0.1"
    began = datetime.now(UTC)
    with Cameras(tmp_path, {"gate": clock}, PROTOCOLS) as cameras:
        urls = [*(cameras.url("gate", each) for each in PROTOCOLS), udp]
        async with viewing(urls) as viewer:
            with playing(clock, *sending):
                await viewer.until_all_show_the_label(5)
                assert not any(PASSWORD in " ".join(p.cmdline()) for p in descendants(relays()))
                bound = [c.laddr.ip for p in relays() for c in p.net_connections("udp")]
                assert bound == ["127.0.0.1"]
                before = len(viewer.outages)  # HLS is not there until it has a segment
                cameras.kill()
            await viewer.until_all_are_down()
            await asyncio.to_thread(cameras.start)
            with playing(clock, *sending) as sender:
                await viewer.until_all_show_the_label(5, times=2)
                cameras.stall()
                sender.send_signal(signal.SIGSTOP)
                await viewer.until_all_are_down()
                cameras.resume()
                sender.send_signal(signal.SIGCONT)
                await viewer.until_all_show_the_label(5, times=3)

    gaps = viewer.outages[before:]
    assert list(Counter(gap.source for gap in gaps).values()) == [2] * 5
    assert {gap.reason for gap in gaps if gap.source.startswith("rtsp")} == {
        "disconnected",
        "silent",
    }
    for source in {gap.source for gap in gaps}:
        opens, spans, labels, own = (
            [record for record in found if record.source == source]
            for found in (viewer.of("open"), viewer.of("span"), viewer.of("span", LABEL), gaps)
        )
        assert sorted((s.id, s.started_at) for s in spans) == sorted(
            {(record.id, record.started_at) for record in opens}
        )
        assert len({span.id for span in spans}) == len(spans)
        assert [(g.start, g.end) for g in own] == [(a.end, b.start) for a, b in pairwise(labels)]
        assert all(began < each.started_at <= each.ended_at for each in spans + own)
    assert all(from_json(to_json(record)) == record for record in viewer.records)
    assert "connecting again" in caplog.text
    said = "".join([*map(to_json, viewer.records), caplog.text, *capfd.readouterr()])
    assert PASSWORD not in said


def descendants(processes):
    return [each for process in processes for each in (process, *process.children())]


async def test_a_clock_ticks_and_files_go_by_alongside(cameras):
    inputs = [*[SAMPLES / "receipt.png"] * 3, cameras.url("gate"), cameras.url("gate")]
    async with viewing(inputs) as viewer:
        await viewer.until(lambda: len(viewer.of("span")) >= 6 and len(viewer.of("frame")) == 3)
        assert [(each.live, each.total) for each in viewer.stream.progress.values()] == [
            (True, None)
        ] * 2
    name = cameras.url("gate").replace(f"viewer:{PASSWORD}@", "")
    assert {span.source for span in viewer.of("span")} == {name, f"{name} (2)"}
    assert all(re.fullmatch(rf"12:00:0\d|{LABEL}", span.text) for span in viewer.of("span"))


async def test_a_reader_that_falls_behind_skips_to_the_present(cameras):
    video = EAGER | {"frame_rate": 25}
    async with (
        Pipeline(video=video) as ocr,
        ocr.stream(cameras.url("gate"), name="gate", pictures=True) as stream,
    ):
        first = await anext(stream)
        async with ocr.stream(cameras.url("gate"), end=4) as meanwhile:
            assert [record async for record in meanwhile]
        woke, found = datetime.now(UTC), []
        async with asyncio.timeout(PATIENCE):
            async for record in stream:
                found.append(record)
                if record.type == "frame" and record.shown_at > woke:
                    break
        dropped = stream.progress["gate"].dropped
        assert dropped > 25
        stream.finish()
        found += [record async for record in stream]
    assert first.picture.shape == (360, 640, 3)
    assert [each.start for each in found if each.type == "span" and each.text == LABEL] == [0]
    assert not any(record.type == "error" for record in found)
    gaps = [record for record in found if record.type == "gap"]
    assert all(one.end <= other.start for one, other in pairwise(gaps))
    skipped = sum(gap.end - gap.start for gap in gaps if gap.reason == "behind")
    assert skipped >= dropped / 25 - 0.5


async def test_a_wrong_password_is_named_once_even_when_ffmpeg_may_talk(cameras, caplog, capfd):
    caplog.set_level(1, "libav")
    av.logging.set_level(av.logging.TRACE)
    try:
        async with viewing(cameras.url("gate", password="wr0ng#pa/ss")) as viewer:
            await viewer.until(lambda: viewer.records)
            (progress,) = viewer.stream.progress.values()
    finally:
        av.logging.set_level(None)
    error, gap = viewer.records
    assert (error.code, gap.reason, progress.connected) == ("unauthorized", "unauthorized", False)
    assert "wr0ng" not in repr([viewer.records, progress, caplog.text, capfd.readouterr()])


async def test_a_camera_that_says_nothing_has_a_deadline_and_holds_up_no_other(cameras):
    with socket.create_server(("127.0.0.1", 0)) as mute:
        silent = f"rtsp://127.0.0.1:{mute.getsockname()[1]}/a"
        async with viewing([silent, cameras.url("gate")], {"open_timeout": 9999}) as viewer:
            await viewer.until_all_show_the_label(1)  # and leaving does not wait for the deadline
        async with (
            Pipeline(video={"open_timeout": 0.5}) as ocr,
            ocr.stream(silent, end=2) as stream,
        ):
            error, gap = [record async for record in stream]
            assert (error.code, gap.reason, gap.start, gap.end) == ("silent", "silent", 0, 2)
        async with Pipeline(video={"open_timeout": 9999}) as ocr, ocr.stream(silent) as stream:
            await viewer.until(relays)
    assert not relays()


async def test_a_checkpoint_carries_times_and_ids_over_a_restart(cameras):
    async with viewing(cameras.url("gate"), EAGER | {"sweep": 0.5}) as first:
        await first.until(lambda: any(each.spans for each in first.of("checkpoint")))
    saved = from_json(to_json(first.of("checkpoint")[-1]))
    async with viewing(cameras.url("gate"), resume=saved) as second:
        await second.until(lambda: second.of("gap"))
        await second.until_all_show_the_label(1)
    (old, new), (gap,) = second.of("span", LABEL), second.outages
    (opened,) = first.of("open", LABEL)
    assert (old.id, old.started_at) == (opened.id, opened.started_at)
    assert (gap.reason, gap.start, gap.end) == ("stopped", saved.time, new.start)
    assert new.id >= saved.next_id


async def test_a_failing_iterable_ends_the_cameras_that_it_gave(cameras):
    def failing():
        yield cameras.url("gate")
        raise KeyError("iterable")

    async with Pipeline() as ocr, ocr.stream(failing()) as stream:
        with pytest.raises(KeyError, match="iterable"):
            [record async for record in stream]


async def test_nothing_piles_up_under_a_clock_and_a_label_that_never_ends(tmp_path):
    held = []
    film = clock_film(tmp_path / "a.mp4", 24, (400, 128))
    async with Pipeline(video={"frame_rate": 1}) as ocr, ocr.stream(film, pictures=True) as stream:
        async for record in stream:
            if record.type == "frame" and record.index in (4, 20):
                gc.collect()
                held.append(Counter(map(type, gc.get_objects())))
    assert len(held) == 2
    for count in held:
        assert (count[Track] <= 8, count[Patch] <= 40, count[TimedFrame] < 120) == (True,) * 3


async def test_connecting_again_and_again_leaks_nothing(cameras):
    def held():
        return psutil.Process().num_fds() + threading.active_count() + len(relays())

    async with viewing(cameras.url("gate"), EAGER | {"longest_retry": 0.1}) as viewer:
        counts = []
        for outages in range(5):
            await viewer.until_all_show_the_label(1, times=outages + 1)
            counts.append(held())
            relays()[0].kill()
    assert counts[-1] <= counts[1] + 1  # a pool may start one more thread
    assert len(viewer.outages) >= 4
