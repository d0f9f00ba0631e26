"""Cameras on loopback: a real MediaMTX server, fed by FFmpeg in real time."""

import json
import signal
import socket
import subprocess
import time
from contextlib import ExitStack, contextmanager

from programs import program
from support import film, footage, subtitle

USER, PASSWORD = "viewer", "s3cret-Pa55"
LABEL = "North gate"
PROTOCOLS = ("rtsp", "rtmp", "hls", "srt")


def clock_film(path, seconds=10, size=(640, 360), label=LABEL):
    """Footage under a label that stays and a clock that ticks from 12:00:00."""

    def paint(time):
        image = subtitle(footage(time / 10).resize(size), label, (120, size[1] - 40))
        return subtitle(image, f"12:{int(time) // 60:02}:{int(time) % 60:02}", (size[0] - 100, 40))

    def as_a_camera(stream):
        stream.codec_context.options |= {"g": "25", "bf": "0"}

    return film(path, paint, seconds, setup=as_a_camera)


def free_port(kind=socket.SOCK_STREAM):
    with socket.socket(type=kind) as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


@contextmanager
def running(*command, log=subprocess.DEVNULL):
    arguments = list(map(str, command))
    with subprocess.Popen(arguments, stdin=subprocess.DEVNULL, stdout=log, stderr=log) as process:
        try:
            yield process
        finally:
            process.kill()


def playing(path, *output):
    """FFmpeg, sending a film over and over at its own pace."""
    source = "-re", "-stream_loop", -1, "-i", path
    return running(program("ffmpeg"), "-v", "error", *source, "-c", "copy", *output)


class Cameras:
    """`with Cameras(folder, {"gate": film}) as cameras:` serves `cameras.url("gate")`.

    `kill`, `start`, `stall` and `resume` make and end outages. The ports stay the same.
    """

    def __init__(self, folder, films, protocols=("rtsp",)):
        self._folder, self._films, self._protocols = folder, films, {"rtsp", *protocols}
        self._ports = {name: free_port() for name in PROTOCOLS}
        self._ports["srt"] = free_port(socket.SOCK_DGRAM)
        self._processes = ExitStack()

    def url(self, name, protocol="rtsp", password=PASSWORD):
        host, login = f"127.0.0.1:{self._ports[protocol]}", f"{USER}:{password}"
        return {
            "rtsp": f"rtsp://{login}@{host}/{name}",
            "rtmp": f"rtmp://{host}/{name}?user={USER}&pass={password}",
            "hls": f"http://{login}@{host}/{name}/index.m3u8",
            "srt": f"srt://{host}?streamid=read:{name}:{login}",
        }[protocol]

    def start(self):
        """Returns once every camera can be watched."""
        config, log = self._folder / "mediamtx.yml", self._folder / "mediamtx.log"
        config.write_text(json.dumps(self._config()))
        enter = self._processes.enter_context
        self._server = enter(running(program("mediamtx"), config, log=enter(log.open("w"))))
        _await_lines(log, "listener opened", len(self._protocols))
        for name, path in self._films.items():
            enter(playing(path, "-f", "rtsp", "-rtsp_transport", "tcp", self.url(name)))
        _await_lines(log, "is publishing", len(self._films))

    def kill(self):
        self._processes.close()

    def stall(self):
        """Connections stay open, and nothing more comes."""
        self._server.send_signal(signal.SIGSTOP)

    def resume(self):
        self._server.send_signal(signal.SIGCONT)

    def __enter__(self):
        with ExitStack() as failure:
            failure.callback(self.kill)
            self.start()
            failure.pop_all()
        return self

    def __exit__(self, *exception):
        self.kill()

    def _config(self):
        rights = [{"action": "publish"}, {"action": "read"}]
        return {
            **{name: name in self._protocols for name in (*PROTOCOLS, "webrtc")},
            **{f"{name}Address": f"127.0.0.1:{port}" for name, port in self._ports.items()},
            "rtspTransports": ["tcp"],
            "hlsVariant": "mpegts",
            "hlsAlwaysRemux": True,
            "readTimeout": "600s",  # so that a stall does not cost it its publishers
            "authInternalUsers": [{"user": USER, "pass": PASSWORD, "permissions": rights}],
            "paths": {"all_others": {}},
        }


def _await_lines(log, text, count):
    deadline = time.monotonic() + 60
    while log.read_text().count(text) < count:
        assert time.monotonic() < deadline, log.read_text()
        time.sleep(0.05)
