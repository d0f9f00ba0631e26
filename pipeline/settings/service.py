"""What `streamocr serve` reads, keeps and allows."""

from pipeline.settings.fields import Section


class ServiceSettings(Section):
    host: str = "127.0.0.1"
    port: int = 8080
