"""Certificates, for video files and for every request of an HLS stream."""

import base64
import gzip
import io
import ssl
import subprocess
from collections import Counter
from pathlib import Path

import pytest
from test_urls import CUES, Files, paint, serving

from programs import converted, program
from support import film, records, spans, streamocr, subtitled

UNCHECKED = {"video": {"verify_tls": False}}


def certified(folder, name):
    key, certificate = folder / f"{name}.key", folder / f"{name}.pem"
    make = f"req -x509 -newkey rsa:2048 -nodes -subj /CN={name} -addext subjectAltName=IP:127.0.0.1"
    command = [program("openssl"), *make.split(), "-keyout", key, "-out", certificate]
    subprocess.run(command, check=True, capture_output=True)
    tls = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    tls.load_cert_chain(certificate, key)
    return tls


@pytest.fixture
def sites(tmp_path, monkeypatch):
    """A trusted one and an untrusted one, with the same files."""
    film(tmp_path / "a.mp4", paint, 4)
    with (
        serving(tmp_path, certified(tmp_path, "good")) as good,
        serving(tmp_path, certified(tmp_path, "bad")) as bad,
    ):
        monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "good.pem"))
        yield good, bad


async def test_a_certificate_must_be_trusted(tmp_path, sites):
    good, bad = sites
    (error,) = await records(f"{bad}/a.mp4")
    assert "verify_tls" in error.message
    assert await spans(f"{bad}/a.mp4", settings=UNCHECKED) == CUES
    assert await spans(f"{good}/a.mp4") == CUES
    (tmp_path / "a.mp4").rename(tmp_path / "download")
    assert await spans(f"{good}/download") == CUES


def test_a_folder_of_certificates_will_do(tmp_path, sites, monkeypatch):
    (folder := tmp_path / "trusted").mkdir()
    (tmp_path / "good.pem").rename(folder / "good.pem")
    subprocess.run(["openssl", "rehash", folder], check=True)
    monkeypatch.setenv("SSL_CERT_DIR", str(folder))
    assert ssl.get_default_verify_paths().cafile is None
    assert [streamocr("run", f"{site}/a.mp4").returncode for site in sites] == [0, 1]


@pytest.mark.parametrize(
    "form", ["", "-hls_key_info_file keys", "-hls_segment_type fmp4 -hls_flags single_file"]
)
async def test_hls_segments_need_a_trusted_certificate_too(tmp_path, sites, form):
    (good, bad), making = sites, f"-c copy -hls_time 1 -hls_list_size 0 {form} -hls_base_url"
    (tmp_path / "key.bin").write_bytes(bytes(range(16)))
    (tmp_path / "keys").write_text("key.bin\nkey.bin\n")
    for name, site in {"good": good, "bad": bad}.items():
        converted(tmp_path / "a.mp4", f"{making} {site}/", f"{name}.m3u8")
    assert await spans(f"{good}/good.m3u8") == CUES
    assert await spans(f"{good}/bad.m3u8", settings=UNCHECKED) == CUES
    error, _gap = await records(f"{good}/bad.m3u8", end=1)
    assert "verify_tls" in error.message


class Guarded(Files):
    def send_head(self):
        if self.headers.get("Authorization") != f"Basic {base64.b64encode(b'me:p@ss').decode()}":
            self.send_response(401)
            self.send_header("WWW-Authenticate", 'Basic realm="cameras"')
        elif self.path == "/live.m3u8":
            self.send_response(302)
            self.send_header("Location", "/deep/a.m3u8")
        else:
            return super().send_head()
        return self.end_headers()


async def test_a_playlist_behind_a_password_and_a_redirect(tmp_path):
    (tmp_path / "deep").mkdir()
    film(tmp_path / "deep" / "a.m3u8", paint, 4)
    with serving(tmp_path, handler=Guarded) as site:
        assert await spans(f"{site}/live.m3u8".replace("//", "//me:p%40ss@")) == CUES


class Fickle(Files):
    """It packs playlists and gives each once, wants a cookie for the rest, and fails at first."""

    def send_head(self):
        asked = self.server.__dict__.setdefault("asked", Counter())
        asked[self.path] += 1
        if not self.path.endswith("m3u8"):
            is_welcome = asked[self.path] > 1 and self.headers["Cookie"] == "a=b"
            return super().send_head() if is_welcome else self.send_error(503)
        if asked[self.path] > 1:
            return self.send_error(403)
        self.send_response(200)
        self.send_header("Content-Encoding", "gzip")
        self.send_header("Set-Cookie", "a=b")
        self.end_headers()
        return io.BytesIO(gzip.compress(Path(self.translate_path(self.path)).read_bytes()))


async def test_a_fickle_server(tmp_path):
    film(tmp_path / "a.m3u8", paint, 4)
    with serving(tmp_path, handler=Fickle) as site:
        assert await spans(f"{site}/a.m3u8") == CUES


async def test_a_missing_segment_is_reported_and_costs_no_other(tmp_path):
    film(tmp_path / "a.m3u8", subtitled([(0.4, 1.2, "Before"), (4.4, 5.2, "After")]), 6)
    (tmp_path / "a1.ts").unlink()
    with serving(tmp_path) as site:
        before, after, error = await records(f"{site}/a.m3u8")
    assert (before.text, after.text, after.start, error.code) == ("Before", "After", 4.4, "damaged")
