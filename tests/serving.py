"""The real service in a process of its own, on a free port of the loopback address."""

import json
import subprocess
import threading
import time
from contextlib import contextmanager

import httpx

from support import COMMAND

DEADLINE = 300  # only a failing test waits this long


def eventually(probe, deadline=DEADLINE, interval=0.05):
    """The first true value that `probe` gives."""
    limit = time.monotonic() + deadline
    while not (value := probe()):
        assert time.monotonic() < limit, "waited in vain"
        time.sleep(interval)
    return value


class Served(httpx.Client):
    def __init__(self, process, **options):
        super().__init__(timeout=DEADLINE, trust_env=False, **options)
        self.process, self.log = process, []
        self.log_reader = threading.Thread(target=self._read_log)
        self.log_reader.start()

    def _read_log(self):
        for line in self.process.stderr:
            self.log.append(line)

    def logged(self, message):
        entries = (json.loads(line) for line in list(self.log) if line.startswith("{"))
        return [entry for entry in entries if entry["message"] == message]

    def send_file(self, route, content, filename="a.png", /, **fields):
        return self.post(route, files={"file": (filename, content)}, data=fields)

    def submit(self, content, filename="a.png", /, **fields):
        answer = self.send_file("/v1/jobs", content, filename, **fields)
        assert answer.status_code == 202, answer.text
        return answer.json()["id"]

    def job(self, id):
        return self.get(f"/v1/jobs/{id}").json()

    def ended(self, id):
        eventually(lambda: self.job(id)["state"] not in ("queued", "running"))
        return self.job(id)

    def records(self, id):
        return list(map(json.loads, self.get(f"/v1/jobs/{id}/records").content.splitlines()))

    def search(self, query, **more):
        return self.get("/v1/search", params={"q": query, **more}).raise_for_status().json()

    @contextmanager
    def events(self, headers=None, **params):
        """Gives an iterator of `(id, record)`."""

        def parsed(lines):
            for line in lines:
                if line.startswith("data: "):
                    yield int(next(lines).removeprefix("id: ")), json.loads(line[6:])

        with self.stream("GET", "/v1/events", params=params, headers=headers) as answer:
            assert answer.headers["content-type"].startswith("text/event-stream")
            yield parsed(answer.iter_lines())

    def stop(self):
        """The exit status, within the ten seconds that are promised and a loaded machine's due."""
        self.process.terminate()
        return self.process.wait(30)


@contextmanager
def serving(data, *arguments, token=None, command=(COMMAND,), **settings):
    """Leaving the block kills it, as a crash would."""
    settings |= {"token": token} if token else {}
    flags = [f"--set=service.{key}={value}" for key, value in settings.items()]
    command = [*command, "serve", "--port", 0, "--data", data, *flags, *arguments]
    headers = {"Authorization": f"Bearer {token}"} if token else {}
    with (
        subprocess.Popen(list(map(str, command)), stderr=subprocess.PIPE, text=True) as process,
        Served(process, headers=headers) as served,
    ):
        try:
            eventually(lambda: served.logged("listening") or not served.log_reader.is_alive())
            assert served.logged("listening"), "".join(served.log)
            served.base_url = served.logged("listening")[0]["url"]
            yield served
        except BaseException as failure:
            failure.add_note("".join(["The service's log ends:\n", *served.log[-30:]]))
            raise
        finally:
            process.kill()
            served.log_reader.join()


def config_file(folder, **settings):
    (folder / "config.yaml").write_text(json.dumps(settings, default=str))
    return f"--config={folder / 'config.yaml'}"
