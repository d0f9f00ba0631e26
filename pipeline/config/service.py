"""What `streamocr serve` reads, keeps and allows."""

from typing import Annotated

from platformdirs import user_data_path
from pydantic import ByteSize, Field, SecretStr

from streamocr.pipeline.config.fields import Count, Section
from streamocr.pipeline.config.paths import LocalPath

Size = Annotated[ByteSize, Field(gt=0)]
Limit = Annotated[int, Field(ge=1)]


class ServiceSettings(Section):
    host: str = "127.0.0.1"
    port: Annotated[int, Field(ge=0, le=65535)] = 8080
    token: SecretStr | None = None
    data: LocalPath = Field(default_factory=lambda: user_data_path("streamocr"))

    max_upload: Size = ByteSize(20 * 10**9)
    max_image: Size = ByteSize(200 * 10**6)
    max_waiting_jobs: Limit = 1000
    max_waiting_images: Limit = 256
    max_listeners: Limit = 256
    jobs_at_once: Count = 2

    keep_uploads: bool = False
    retention_days: Annotated[float, Field(gt=0)] | None = None
    settle: Annotated[float, Field(gt=0)] = 2.0
    stuck_after: Annotated[float, Field(gt=0)] = 60.0
