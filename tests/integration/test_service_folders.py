"""Watched folders: each file is read once it is whole, once, and again when it is replaced."""

import os
import sys
from itertools import count

import pytest

from serving import config_file, eventually, serving
from support import encoded, page

_numbers = count(100)


class Inbox:
    def __init__(self, folder):
        self.path = folder / "inbox"
        self.path.mkdir()
        self._config = config_file(folder, inputs=[{"input": "inbox", "name": "in"}])

    def served(self):
        return serving(self.path / "data", self._config, settle=0.2)  # its own files lie inside

    def put(self, name, text):
        (self.path / name).parent.mkdir(exist_ok=True)
        (self.path / name).write_bytes(encoded(page(text)))

    def jobs(self, service, name):
        """Those of `name`, once the service has dealt with all that happened up to now."""
        marker = f"Marker {next(_numbers)}"
        self.put(f"z{marker}.png", marker)
        eventually(lambda: service.search(marker))
        eventually(lambda: not any(service.get("/v1/status").json()["jobs"].values()))
        found = [job for job in service.get("/v1/jobs").json() if job["source"] == f"in/{name}"]
        return [service.get(f"/v1/jobs/{job['id']}/records?format=txt").text for job in found[::-1]]


@pytest.fixture(scope="module")
def watched(tmp_path_factory):
    inbox = Inbox(tmp_path_factory.mktemp("watched"))
    with inbox.served() as service:
        yield inbox, service


def test_a_file_is_read_once_and_again_when_its_content_changes(watched):
    inbox, service = watched
    inbox.put("deep/a.png", "First")
    assert inbox.jobs(service, "deep/a.png") == ["First\n"]
    (inbox.path / "deep/a.png").chmod(0o600)
    (inbox.path / "deep/a.png").touch()
    assert inbox.jobs(service, "deep/a.png") == ["First\n"]
    inbox.put("deep/a.png", "Second")
    assert inbox.jobs(service, "deep/a.png") == ["First\n", "Second\n"]


def test_a_replacement_of_the_same_size_and_date_is_noticed(watched):
    inbox, service = watched
    for text in ("Old", "New"):
        page(text).save(inbox.path / ".hidden", "BMP")
        os.utime(inbox.path / ".hidden", (1e9, 1e9))
        (inbox.path / ".hidden").replace(inbox.path / "b.bmp")
        found = inbox.jobs(service, "b.bmp")
    assert found == ["Old\n", "New\n"]


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux tells of a file's writers")
def test_a_copy_that_pauses_is_waited_for(watched):
    inbox, service = watched
    content = encoded(page("Whole"))
    with (inbox.path / "slow.png").open("wb", buffering=0) as file:
        file.write(content[:500])
        assert inbox.jobs(service, "slow.png") == []
        file.write(content[500:])
    assert inbox.jobs(service, "slow.png") == ["Whole\n"]


def test_the_whole_file_takes_the_place_of_its_first_part(watched):
    inbox, service = watched
    content = encoded(page("Grown"))
    for size in (500, len(content) - 12, len(content)):  # unreadable, readable, whole
        (inbox.path / "grown.png").write_bytes(content[:size])
        assert inbox.jobs(service, "grown.png") == ["Grown\n" if size > 500 else ""]


def test_strays_are_passed_over_and_odd_names_are_read(watched):
    inbox, service = watched
    (inbox.path / "notes.txt").write_text("not a picture")
    os.mkfifo(inbox.path / "pipe.png")
    inbox.put("c.png.part", "Unfinished")
    inbox.put(os.fsdecode(b"caf\xe9 [1]\n.png"), "Odd name")
    assert inbox.jobs(service, "caf\\udce9 [1]\n.png") == ["Odd name\n"]
    assert service.search("odd name")
    sources = [job["source"] for job in service.get("/v1/jobs").json()]
    assert not [name for name in sources if name.startswith(("in/n", "in/p", "in/c.", "in/data"))]


def test_files_that_came_or_changed_while_it_was_down_are_found(tmp_path):
    inbox = Inbox(tmp_path)
    inbox.put("kept.png", "Kept")
    pages = [page("Abandoned")] * 200
    with inbox.served() as service:
        assert inbox.jobs(service, "kept.png") == ["Kept\n"]
        pages[0].save(inbox.path / "long.pdf", save_all=True, append_images=pages, resolution=200)
        eventually(lambda: service.search("abandoned"))
    inbox.put("new.png", "New")
    page("Rewritten").save(inbox.path / "long.pdf", resolution=200)
    with inbox.served() as service:
        found = [inbox.jobs(service, name) for name in ("kept.png", "new.png", "long.pdf")]
        assert found == [["Kept\n"], ["New\n"], ["Rewritten\n"]]
        assert service.search("abandoned") == []
