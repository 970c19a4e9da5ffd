"""Every setting, once: each field is an option, and a variable `INSPECTLINE_<NAME>`."""

import re
from ipaddress import IPv4Network, IPv6Network, ip_network
from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import Field, PositiveFloat, PositiveInt, field_validator, model_validator
from pydantic_settings import BaseSettings, SettingsConfigDict

from inspectline_service.names import check_names

DeviceName = Literal["auto", "cuda", "cuda-graph", "cpu"]
PrecisionName = Literal["auto", "fp32"]
PRECISION_HELP = "auto takes the recipe's fastest graph; fp32 gives every machine the same scores."
Role = Literal["line", "viewer", "engineer"]
Priority = Literal["idle", "normal"]
Port = Annotated[int, Field(ge=0, le=65535)]
SHORTEST_SECRET = 16
_LOOPBACK = "127.0.0.0/8,::1"


def _numbered(text: str | None) -> dict[int, str]:
    items = text.split(",") if text else []
    pairs = (re.fullmatch(r"([0-9]{1,5}) *= *(.+)", item.strip()) for item in items)
    recipes = {int(pair[1]): pair[2] for pair in pairs if pair}
    if len(set(recipes.values())) < len(items) or not all(0 < each < 2**16 for each in recipes):
        raise ValueError("expected a list like 1=panel,2=lid, with each number and name once")
    return recipes


def _networks(text: str | None) -> list[IPv4Network | IPv6Network]:
    return [ip_network(each.strip()) for each in text.split(",")] if text else []


class StoreSettings(BaseSettings):
    """Where the store is."""

    model_config = SettingsConfigDict(
        env_prefix="INSPECTLINE_", env_ignore_empty=True, frozen=True, allow_inf_nan=False
    )

    data: Path = Field(Path("inspectline-data"), description="The server's data folder.")
    database: str | None = Field(
        None, repr=False, description="postgresql://..., in place of SQLite."
    )
    objects: str | None = Field(None, description="s3://BUCKET, for captures and recipes.")


class TrainerSettings(StoreSettings):
    """How the trainings that a console asks for are run."""

    teaching_priority: Priority = Field(
        "idle", description="Of trainings and shadow scoring: idle, or normal to share the CPU."
    )
    teacher_weights: Path | None = Field(
        None, description="ResNet-18's weights file, to train with no internet."
    )
    vit_weights: Path | None = Field(None, description="DINOv2's, likewise.")


class Settings(TrainerSettings):
    """What `inspectline serve` can be told."""

    recipes: Path = Field(description="A folder of recipes.")
    host: str = Field("127.0.0.1", description="Beyond loopback, tokens are needed.")
    port: Port = Field(8000, description="For HTTP.")
    device: DeviceName = Field(
        "auto", description="auto, cpu, cuda or cuda-graph. cuda never falls back to the CPU."
    )
    precision: PrecisionName = Field("auto", description=PRECISION_HELP)
    max_body_mb: PositiveFloat = Field(
        256, description="The largest body, and the largest decoded capture."
    )
    max_queue: PositiveInt = Field(32, description="Captures in hand at once.")
    max_connections: PositiveInt = Field(512, description="Open HTTP connections.")
    upload_timeout: PositiveFloat = Field(
        30, description="Seconds for a request to arrive, and between channels."
    )
    keep_days: PositiveFloat = Field(90, description="How long results stay.")
    max_disk_gb: PositiveFloat = Field(20, description="The quota for results and captures.")
    keep_passes: float = Field(
        0.02, ge=0, le=1, description="The share of passes whose capture is kept, from 0 to 1."
    )
    trainer: Literal["auto", "off"] = Field(
        "auto", description="auto trains here if [train] is installed; off leaves it to others."
    )
    line_token: str | None = Field(None, repr=False, description="May submit and read.")
    viewer_token: str | None = Field(None, repr=False, description="May read.")
    engineer_token: str | None = Field(None, repr=False, description="May do everything.")
    tls_cert: Path | None = Field(None, description="A PEM certificate: serve HTTPS.")
    tls_key: Path | None = Field(None, description="Its PEM key.")
    modbus_port: Port | None = Field(None, description="Serve Modbus TCP.")
    opcua_port: Port | None = Field(None, description="Serve OPC UA.")
    stations: str = Field(
        "default", description="The stations on Modbus and OPC UA, in order, with commas."
    )
    recipe_numbers: str | None = Field(
        None, description="What a PLC selects recipes by, such as 1=panel,2=lid."
    )
    fieldbus_readers: str = Field(
        _LOOPBACK, description="The IP addresses or networks that may read Modbus and OPC UA."
    )
    modbus_writers: str | None = Field(
        None, description="The IP addresses or networks that may write, with commas."
    )
    opcua_user: str | None = Field(None, description="Who may write over OPC UA.")
    opcua_password: str | None = Field(None, repr=False, description="That user's password.")
    opcua_cert: Path | None = Field(None, description="The OPC UA server's certificate.")
    opcua_key: Path | None = Field(None, description="Its RSA key.")
    watch: Path | None = Field(None, description="Inspect FOLDER/RECIPE/STATION/PART.EXT.")
    watch_settle: float = Field(
        0.2, ge=0, le=60, description="Seconds that a watched file must stay unchanged."
    )
    watch_patience: PositiveFloat = Field(
        5, description="Seconds until an unchanged file that seems incomplete counts as bad."
    )
    watch_max_age: PositiveFloat = Field(
        10, description="Seconds until a watched file is too old to answer a PLC."
    )
    mqtt: str | None = Field(
        None, repr=False, description="Publish results to mqtt[s]://USER:PASSWORD@HOST."
    )
    webhook: str | None = Field(None, repr=False, description="POST results to this URL.")
    webhook_secret: str | None = Field(None, repr=False, description="Sign them with this.")
    receiver_ca: Path | None = Field(
        None, description="The PEM certificates to trust for --mqtt and --webhook."
    )

    @field_validator("stations")
    @classmethod
    def _stations_have_names(cls, stations: str) -> str:
        for station in stations.split(","):
            check_names(station.strip(), None)
        return stations

    @field_validator("recipe_numbers")
    @classmethod
    def _recipes_have_numbers(cls, text: str | None) -> str | None:
        _numbered(text)
        return text

    @field_validator("modbus_writers", "fieldbus_readers")
    @classmethod
    def _peers_have_addresses(cls, text: str | None) -> str | None:
        _networks(text)
        return text

    @model_validator(mode="after")
    def _writing_is_whole(self) -> Self:
        if self.modbus_writers and not self.modbus_port:
            raise ValueError("--modbus-writers needs --modbus-port")
        secure = (self.opcua_user, self.opcua_password, self.opcua_cert, self.opcua_key)
        if any(secure) and not (all(secure) and self.opcua_port):
            raise ValueError(
                "writing over OPC UA needs --opcua-port, --opcua-user, --opcua-password, "
                "--opcua-cert and --opcua-key"
            )
        if self.opcua_password and len(self.opcua_password) < SHORTEST_SECRET:
            raise ValueError(f"the OPC UA password needs at least {SHORTEST_SECRET} characters")
        return self

    @model_validator(mode="after")
    def _tls_is_whole(self) -> Self:
        if bool(self.tls_cert) != bool(self.tls_key):
            raise ValueError("TLS needs both --tls-cert and --tls-key")
        return self

    @property
    def fieldbus_stations(self) -> list[str]:
        return [name.strip() for name in self.stations.split(",")]

    @property
    def numbered_recipes(self) -> dict[int, str]:
        return _numbered(self.recipe_numbers)

    @property
    def numbers_of_recipes(self) -> dict[str, int]:
        return {name: number for number, name in self.numbered_recipes.items()}

    @property
    def modbus_networks(self) -> list[IPv4Network | IPv6Network]:
        return _networks(self.modbus_writers)

    @property
    def reader_networks(self) -> list[IPv4Network | IPv6Network]:
        return _networks(self.fieldbus_readers) + self.modbus_networks

    @property
    def plc_writes(self) -> bool:
        return bool(self.modbus_writers or self.opcua_user)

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
