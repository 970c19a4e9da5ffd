"""What `inspectline serve` can be told. The command line documents each field."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

DeviceName = Literal["auto", "cuda", "cuda-graph", "cpu"]
Role = Literal["line", "viewer", "engineer"]


@dataclass(frozen=True)
class Settings:
    recipes: Path
    host: str = "127.0.0.1"
    port: int = 8000
    data: Path = Path("inspectline-data")
    device: DeviceName = "auto"
    database: str | None = field(default=None, repr=False)
    objects: str | None = None
    max_body_mb: float = 256
    max_queue: int = 32
    max_connections: int = 512
    upload_timeout: float = 30
    keep_days: float = 90
    max_disk_gb: float = 20
    keep_passes: float = 0.02
    line_token: str | None = field(default=None, repr=False)
    viewer_token: str | None = field(default=None, repr=False)
    engineer_token: str | None = field(default=None, repr=False)
    tls_cert: Path | None = None
    tls_key: Path | None = None
    modbus_port: int | None = None
    opcua_port: int | None = None
    stations: str = "default"

    @property
    def max_body(self) -> int:
        return int(self.max_body_mb * 2**20)

    @property
    def tokens(self) -> dict[Role, str]:
        given: dict[Role, str | None] = {
            "line": self.line_token,
            "viewer": self.viewer_token,
            "engineer": self.engineer_token,
        }
        return {role: token for role, token in given.items() if token}
