"""A real RTSP camera in the service, through an outage and a crash."""

import signal
import subprocess

from test_service import metric
from test_store_commands import exported, stored_jobs

from cameras import LABEL, PASSWORD, Cameras, clock_film
from serving import config_file, eventually, serving
from support import COMMAND, streamocr


def test_a_camera_is_followed_through_an_outage_and_a_crash(tmp_path):
    def camera():
        return service.get("/v1/cameras").json()[0]

    def labels_on_screen():
        return [line for line in camera()["showing"] if line["text"] == LABEL]

    def stored(type):
        return [record for record in service.records(job) if record["type"] == type]

    data = tmp_path / "data"
    with Cameras(tmp_path, {"gate": clock_film(tmp_path / "a.mp4", 4)}) as cameras:
        config = config_file(tmp_path, inputs=[cameras.url("gate")])
        with serving(data, config) as service:
            with service.events(after=0) as events:
                heard = next(record for _, record in events if record.get("text") == LABEL)
            job = camera()["job"]
            assert (heard["type"], heard["source"]) == ("open", camera()["source"])
            (hit,) = service.search(LABEL)
            assert (hit["end"], bool(hit["shown_at"])) == (None, True)
            assert metric(service, "streamocr_source_connected") == 1
            assert service.delete(f"/v1/jobs/{job}").status_code == 409

            cameras.kill()
            eventually(lambda: camera()["problem"] and not camera()["showing"])
            assert metric(service, "streamocr_source_connected") == 0
            cameras.start()
            (label,) = eventually(labels_on_screen)
            eventually(lambda: stored("span")[-1]["end"] > label["start"] + 1)
            paths = ("/v1/cameras", "/v1/status", "/metrics", f"/v1/jobs/{job}")
            told = [service.get(path).text for path in paths]
        told += service.log

        with serving(data, config) as service:
            assert camera()["job"] == job
            eventually(labels_on_screen)
            (cut_short,) = (span for span in stored("span") if span["id"] == label["id"])
            outage, restart = stored("gap")[0], stored("gap")[-1]
            assert (cut_short["text"], cut_short["start"]) == (LABEL, label["start"])
            assert label["start"] + 1 < cut_short["end"] == restart["start"] < restart["end"]
            assert outage["end"] <= label["start"]
            assert restart["reason"] == "stopped"
            ids = [span["id"] for span in stored("span")]
            assert len(ids) == len(set(ids))
            cameras.stall()
            assert service.stop() == 0
    assert streamocr("export", data).stdout.count(f'"{LABEL}"') >= 3
    assert PASSWORD not in "".join(told + service.log)
    assert PASSWORD.encode() not in (data / "streamocr.db").read_bytes()


def test_run_stores_a_camera_and_goes_on_with_it(tmp_path):
    def stored():
        return sum(job.records for job in stored_jobs(tmp_path / "a.db"))

    with Cameras(tmp_path, {"gate": clock_film(tmp_path / "a.mp4", 4)}) as cameras:
        for _ in range(2):
            command, before = (
                [COMMAND, "run", cameras.url("gate"), "-o", tmp_path / "a.db"],
                stored(),
            )
            with subprocess.Popen(command) as process:
                try:
                    eventually(lambda before=before: stored() > before + 1)
                finally:
                    process.send_signal(signal.SIGINT)
            assert process.returncode == 130
    found = exported(tmp_path / "a.db")
    story = [each.get("reason") or LABEL for each in found if each.get("text", LABEL) == LABEL]
    assert story[0] == story[-1] == LABEL
    assert (story.count("stopped"), len(stored_jobs(tmp_path / "a.db"))) == (1, 1)
