"""The HTTP routes of one real service, which the tests share."""

import io
import json
import socket
from concurrent.futures import ThreadPoolExecutor
from itertools import islice

import httpx
import psutil
import pytest
from prometheus_client.parser import text_string_to_metric_families

from serving import eventually, serving
from support import SAMPLES, encoded, page, streamocr

RECEIPT, TRAIN = ((SAMPLES / name).read_bytes() for name in ("receipt.png", "train.mp4"))
FORM = {"Content-Type": "multipart/form-data; boundary=B"}
HEAD = b'--B\r\nContent-Disposition: form-data; name="file"; filename="a.png"\r\n\r\n'
TAIL = b"\r\n--B--\r\n"


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    return tmp_path_factory.mktemp("data")


@pytest.fixture(scope="module")
def service(data):
    limits = {"max_upload": "2MB", "max_image": "1MB", "max_listeners": 3}
    with serving(data, max_waiting_jobs=3, max_waiting_images=8, **limits) as served:
        yield served
        assert served.stop() == 0
    assert [line for line in served.log if json.loads(line)["level"] == "error"] == []


@pytest.fixture(autouse=True)
def no_upload_is_left_behind(data):
    yield
    eventually(lambda: not list(data.glob("uploads/*")))


def texts(frame):
    return [line["text"] for line in frame["lines"]]


def metric(service, name, **labels):
    families = text_string_to_metric_families(service.get("/metrics").text)
    samples = (sample for family in families for sample in family.samples if sample.name == name)
    return sum(each.value for each in samples if labels.items() <= each.labels.items())


def pdf(*lines):
    file, (first, *rest) = io.BytesIO(), map(page, lines)
    first.save(file, "PDF", save_all=True, append_images=rest, resolution=200)
    return file.getvalue()


def unfinished_upload(service, route):
    link = socket.create_connection((service.base_url.host, service.base_url.port))
    headers = f"Host: localhost\r\nContent-Type: {FORM['Content-Type']}\r\nContent-Length: 9999"
    link.sendall(f"POST {route} HTTP/1.1\r\n{headers}\r\n\r\n".encode() + HEAD + RECEIPT[:99])
    return link


def test_one_image_gives_its_frame(service):
    frame = service.send_file("/v1/ocr", RECEIPT, "收据.png").json()
    assert (frame["type"], frame["source"], frame["width"]) == ("frame", "收据.png", 520)
    assert texts(frame)[-2:] == ["Total", "9.50"]
    part = service.send_file("/v1/ocr?name=top", RECEIPT, roi="0,0,1,0.25").json()
    assert (part["source"], texts(part)) == ("top", ["Harbour Cafe"])


def test_calls_at_once_get_their_own_answers(service):
    def read(number):
        return texts(service.send_file("/v1/ocr", encoded(page(f"Ticket {number}"))).json())

    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(read, range(20, 28))) == [[f"Ticket {n}"] for n in range(20, 28)]


def test_a_video_job_gives_records_subtitles_events_and_hits(service, data):
    with service.events() as events:
        id = service.submit(TRAIN, "train.mp4", preset="subtitles", start="2.1")
        heard = list(islice(events, 3))
    job = service.ended(id)
    assert (job["state"], job["progress"], job["records"]) == ("done", 1, 3)
    assert job in service.get("/v1/jobs?state=done").json()
    spans = service.records(id)
    assert [record for _, record in heard] == spans
    assert (spans[-1]["start"], spans[-1]["end"], spans[-1]["text"]) == (5.2, 5.6, "Run!")
    subtitles = service.get(f"/v1/jobs/{id}/records?format=srt").text
    assert subtitles.endswith("3\n00:00:05,200 --> 00:00:05,600\nRun!\n\n")

    with service.events({"Last-Event-ID": str(heard[0][0])}, after=0) as events:
        assert list(islice(events, 2)) == heard[1:]
    with service.events(job=id) as events:
        assert next(events) == heard[0]

    (hit,) = service.search("PLATFORM 8")
    assert (hit["source"], hit["time"], hit["job"]) == ("train.mp4", 3.6, id)
    assert json.loads(streamocr("search", data, "platform", "8").stdout) == hit
    assert service.delete(f"/v1/jobs/{id}").json() == job
    service.delete(f"/v1/jobs/{id}?purge=true")
    assert service.get(f"/v1/jobs/{id}").status_code == 404
    assert service.search("platform") == []


def test_a_pdf_job_reads_the_pages_asked_for(service):
    id = service.submit(pdf("First", "Second", "Third"), "a.pdf", pages="2-", name="report")
    assert service.ended(id)["source"] == "report"
    assert service.get(f"/v1/jobs/{id}/records?format=txt").text == "Second\n\nThird\n"


def test_a_cancelled_job_stays_cancelled(service):
    id = service.submit(pdf(*["Endless"] * 300), "a.pdf")
    eventually(lambda: service.records(id))
    assert service.delete(f"/v1/jobs/{id}").json()["state"] == "cancelled"
    count = len(service.records(id))
    assert service.ended(service.submit(RECEIPT))["state"] == "done"
    assert service.job(id)["state"] == "cancelled"
    assert len(service.records(id)) == count < 300


@pytest.mark.parametrize(
    ("sent", "source"),
    [("../../up.png", "up.png"), ("C:\\scans\\b.png", "b.png"), ("*", "*"), ("-", "-")],
)
def test_a_file_name_is_only_a_label(service, sent, source):
    id = service.submit(encoded(page("Label")), sent)
    assert service.ended(id)["state"] == "done"
    assert [(frame["source"], texts(frame)) for frame in service.records(id)] == [
        (source, ["Label"])
    ]


def test_no_upload_or_option_opens_a_path_or_url(service, tmp_path):
    (tmp_path / "own.yaml").write_text("start: 1")
    answer = service.send_file("/v1/jobs", TRAIN, preset=str(tmp_path / "own.yaml"))
    assert (answer.status_code, answer.json()["detail"][:19]) == (422, "preset: choose from")
    as_text = {"file": (None, str(SAMPLES / "receipt.png"))}
    assert service.post("/v1/ocr", files=as_text).status_code == 422
    with socket.create_server(("127.0.0.1", 0)) as bait:
        for target in (f"http://127.0.0.1:{bait.getsockname()[1]}/a.ts", SAMPLES / "train.mp4"):
            for name, playlist in [
                ("a.m3u8", f"#EXTM3U\n#EXT-X-TARGETDURATION:6\n#EXTINF:6,\n{target}\n"),
                ("a.ffconcat", f"ffconcat version 1.0\nfile '{target}'\n"),
            ]:
                id = service.submit(playlist.encode(), name, name=str(target))
                assert service.ended(id)["state"] == "failed"
                assert [record["code"] for record in service.records(id)] == ["unsupported"]
        bait.setblocking(False)
        with pytest.raises(BlockingIOError):
            bait.accept()


def test_wrong_requests_are_told_why(service):
    for answer, status, cause in [
        (service.send_file("/v1/ocr", b"plain words"), 415, "a.png: not an image"),
        (service.send_file("/v1/ocr", TRAIN), 415, "/v1/jobs"),
        (service.send_file("/v1/ocr", RECEIPT[:900]), 422, "truncated"),
        (service.send_file("/v1/jobs", RECEIPT, roi="1,2"), 422, "four numbers"),
        (service.send_file("/v1/jobs", RECEIPT, start="9", end="3"), 422, "after start"),
        (service.send_file("/v1/jobs", RECEIPT, preset="low-memory"), 422, "cannot change"),
        (service.send_file("/v1/jobs", RECEIPT, name="n" * 99_999), 400, "overlong"),
        (service.send_file("/v1/ocr", b""), 415, "empty"),
        (service.send_file("/v1/jobs", RECEIPT, input="x"), 422, "unknown option 'input'"),
        (service.post("/v1/jobs", content=RECEIPT), 415, "multipart/form-data"),
        (service.post("/v1/jobs", files=[("file", b"1"), ("file", b"2")]), 422, "one file"),
        (service.post("/v1/jobs", files={"image": RECEIPT}), 422, "field `file`"),
        (service.post("/v1/jobs", content=HEAD + RECEIPT, headers=FORM), 400, "breaks off"),
        (service.post("/v1/jobs", content=b"--B\r\n\0\0", headers=FORM), 400, "malformed"),
        (service.get("/v1/jobs/nothing/records"), 404, "no such job"),
        (service.get("/v1/search", params={"q": "x" * 999}), 422, "200 characters"),
    ]:
        assert (answer.status_code, cause in answer.text) == (status, True), answer.text


@pytest.mark.parametrize(("route", "limit"), [("/v1/ocr", 10**6), ("/v1/jobs", 2 * 10**6)])
def test_an_upload_over_the_limit_is_refused_with_or_without_its_length(service, route, limit):
    assert service.send_file(route, bytes(2 * limit)).status_code == 413
    chunked = service.post(route, content=iter([HEAD, bytes(limit + 1), TAIL]), headers=FORM)
    assert (chunked.status_code, "over the limit" in chunked.text) == (413, True)
    padded = RECEIPT.ljust(limit, b"\0")
    assert service.post(route, content=iter([HEAD, padded, TAIL]), headers=FORM).is_success


@pytest.mark.parametrize(("route", "limit"), [("/v1/ocr", 8), ("/v1/jobs", 3)])
def test_too_much_waiting_work_is_told_to_come_back(service, data, route, limit):
    links = [unfinished_upload(service, route) for _ in range(limit)]
    eventually(lambda: len(list(data.glob("uploads/*"))) == limit)
    answer = service.send_file(route, RECEIPT)
    assert (answer.status_code, answer.headers["Retry-After"]) == (429, "5")
    for link in links:
        link.close()
    process = psutil.Process(service.process.pid)
    eventually(lambda: not any("uploads" in file.path for file in process.open_files()))
    eventually(lambda: service.send_file(route, RECEIPT).is_success)


def test_listeners_are_limited_and_counted_out_when_they_leave(service):
    eventually(lambda: metric(service, "streamocr_listeners") == 0)
    with service.events(), service.events(), service.events():
        assert service.get("/v1/events").status_code == 429
    eventually(lambda: metric(service, "streamocr_listeners") == 0)


@pytest.mark.parametrize(
    "headers",
    [
        {"Origin": "http://elsewhere.example"},
        {"Origin": "null"},
        {"Origin": "http://127.0.0.1:1"},
        {"Sec-Fetch-Site": "cross-site"},
        {"Sec-Fetch-Site": "same-site"},
        {"Host": "rebound.example", "Origin": "http://rebound.example"},
        {"Host": "127.0.0.1.rebound.example", "Sec-Fetch-Site": "same-origin"},
    ],
)
def test_pages_of_other_origins_are_refused(service, headers):
    assert service.post("/v1/jobs", files={"file": RECEIPT}, headers=headers).status_code == 403
    answer = service.get("/v1/search?q=a", headers=headers)
    assert answer.status_code == 403
    assert "access-control-allow-origin" not in answer.headers


def test_probes_metrics_and_openapi_describe_it(service):
    service.send_file("/v1/ocr", RECEIPT)
    assert service.get("/healthz").json() == service.get("/readyz").json() == {"status": "ok"}
    assert metric(service, "streamocr_stage_seconds_total", stage="set-dims", state="busy") > 0
    assert metric(service, "streamocr_gear_batches_total", scope="recognizer") > 0
    assert metric(service, "streamocr_device_busy_seconds_total", scope="detector") > 0
    assert metric(service, "streamocr_request_seconds_count", route="/v1/ocr", status="200") > 0
    assert "streamocr_queue_depth{" in service.get("/metrics").text
    paths = service.get("/openapi.json").json()["paths"]
    assert {"/v1/ocr", "/v1/jobs/{id}/records", "/v1/events", "/v1/search"} <= paths.keys()
    assert "multipart/form-data" in paths["/v1/jobs"]["post"]["requestBody"]["content"]
    assert {"time", "level", "method", "status"} <= service.logged("request")[-1].keys()


def test_a_wrong_start_is_refused(service, data, tmp_path):
    taken = service.base_url.port
    camera = f"rtsp://me:hunter2@127.0.0.1:{taken}/a"
    for arguments, cause in [
        (["--data", data], "in use by another"),
        (["--host", "0.0.0.0", "--port", taken], "needs a token"),
        (["--port", taken], "cannot listen"),
        (["--set", f"inputs={tmp_path}/typo"], "neither a folder nor"),
        (["--set", f"inputs=['{camera}?key=a', '{camera}?key=b']"], "a `name` of its own"),
    ]:
        result = streamocr("serve", "--port", 0, "--data", tmp_path, *arguments)
        assert (result.returncode, cause in result.stderr) == (2, True), result.stderr
        assert "hunter2" not in result.stderr


def test_a_token_guards_all_but_the_probes_and_the_empty_page(tmp_path):
    with (
        serving(tmp_path, token="s3cret") as service,
        httpx.Client(base_url=service.base_url, trust_env=False) as stranger,
    ):
        for path in ("/v1/jobs", "/v1/events", "/v1/search?q=a", "/metrics", "/openapi.json"):
            assert stranger.get(path).status_code == 401
        for wrong in (b"Bearer s3cre", b"Bearer ", b"Basic s3cret", b"Bearer \xff"):
            assert (
                stranger.get("/v1/jobs", headers={"Authorization": wrong.strip()}).status_code
                == 401
            )
        assert stranger.post("/v1/jobs?token=s3cret", files={"file": RECEIPT}).status_code == 401
        for path in ("/", "/page/main.js", "/healthz", "/readyz"):
            assert stranger.get(path).status_code == 200
        assert service.get("/v1/jobs", headers={"Host": "ocr.example"}).json() == []
    assert "s3cret" not in "".join(service.log)
