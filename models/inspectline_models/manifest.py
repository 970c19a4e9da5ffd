"""The contents of `recipe.json`."""

from typing import Annotated, Literal, Self

from pydantic import (
    BaseModel,
    ConfigDict,
    Field,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    ValidationInfo,
    field_validator,
    model_validator,
)

FORMAT = 2  # that is written. What format 1 lacks has a default that keeps its results
MAX_REGIONS = 16  # that a result lists
MOST_LIGHTS = 32  # more channels than this are a spectrum, even without wavelengths
SampleType = Literal[
    "uint8", "int8", "uint16", "int16", "uint32", "int32", "float16", "float32", "float64"
]
Precision = Literal["fp32", "fp16", "int8"]
Fraction = Annotated[float, Field(ge=0, le=1)]
FileName = Annotated[str, Field(pattern=r"^[a-z0-9_]+(/[a-z0-9_]+)?\.[a-z]+$")]


class Frozen(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)


class InputSpec(Frozen):
    """The captures that a recipe accepts."""

    channels: PositiveInt
    height: PositiveInt
    width: PositiveInt
    dtype: SampleType
    # Spectral recipes only: the channels that the graph reads, and every channel's centre in nm.
    bands: tuple[int, ...] | None = None
    wavelengths: tuple[float, ...] | None = None
    references: bool = False
    # Photos are read as a viewer shows them. Format 1 was trained on their pixels as stored.
    as_viewed: bool = False
    # Where training's crops differed in size: the rows and the columns that a capture may lack.
    slack: NonNegativeInt = 0
    # Spectral recipes only: the region of interest, as (first column, number of columns).
    columns: (
        Annotated[tuple[tuple[NonNegativeInt, PositiveInt], ...], Field(min_length=1)] | None
    ) = None
    # A sensor pixel is dead if it answers the light with under this share of its neighbours' gain.
    weak_pixel: Fraction = 0.0

    @model_validator(mode="after")
    def _bands_fit(self) -> Self:
        bands = list(self.bands or ())
        if bands != sorted(set(bands)) or not all(0 <= band < self.channels for band in bands):
            raise ValueError(f"bands must rise and lie in 0..{self.channels - 1}")
        if self.wavelengths is not None and len(self.wavelengths) != self.channels:
            raise ValueError(f"{self.channels} channels need as many wavelengths")
        if any(first + count > self.width for first, count in self.columns or ()):
            raise ValueError(f"columns must lie in 0..{self.width - 1}")
        return self

    @property
    def own_shapes(self) -> list[tuple[int, int, int]]:
        """The trained shape, then the same with only the selected bands."""
        counts = dict.fromkeys([self.channels, len(self.bands or ()) or self.channels])
        return [(count, self.height, self.width) for count in counts]

    @property
    def band_wavelengths(self) -> tuple[float, ...] | None:
        if self.bands is None or self.wavelengths is None:
            return None
        return tuple(self.wavelengths[band] for band in self.bands)

    def accepts(self, shape: tuple[int, ...]) -> bool:
        if self.bands is None:
            return shape[0] == self.channels and within(
                shape[1:], self.own_shapes[0][1:], self.slack
            )
        # References and a region of interest go by column, which fixes the width.
        width_fits = shape[2] == self.width or not (self.references or self.columns)
        return shape[0] in (self.channels, len(self.bands)) and width_fits and min(shape) > 0

    def channel_name(self, index: int, of_camera: bool = False) -> str:
        """`index` counts among the channels that the graph reads, unless `of_camera`."""
        if self.bands is None:
            return f"channel {index}"
        band = index if of_camera else self.bands[index]
        return f"band {band}" + (f" ({self.wavelengths[band]:.0f} nm)" if self.wavelengths else "")

    def describe(self) -> str:
        shapes = " or ".join(describe_shape(shape) for shape in self.own_shapes)
        free = ", with any number of lines" if self.bands else ""
        free += f", or up to {self.slack} pixels smaller" if self.slack else ""
        return f"{shapes} {self.dtype} (channels x height x width{free})"


def within(size: tuple[int, ...], full: tuple[int, ...], slack: int) -> bool:
    """Whether (H, W) is at most `slack` rows and columns short of `full`."""
    return 0 <= full[0] - size[0] <= slack and 0 <= full[1] - size[1] <= slack


def describe_shape(shape: tuple[int, ...]) -> str:
    return "x".join(map(str, shape))


class Rate(Frozen):
    """An observed error rate, with the exact 95% interval for the true one."""

    errors: int
    parts: int
    low: Fraction
    high: Fraction


class Calibration(Frozen):
    """Where the threshold came from. The scores are those of captures held out from fitting."""

    rule: Literal["false_reject", "both_classes", "manual"]
    target: Fraction | None = None
    good_scores: tuple[float, ...]
    defect_scores: tuple[float, ...]
    false_rejects: Rate
    escapes: Rate
    notes: tuple[str, ...] = ()
    under_rule: bool = False  # the rates were counted with the recipe's size rule in force


class SizeRule(Frozen):
    """Marks shorter than `under_mm` are acceptable, up to `up_to` of them on one part."""

    under_mm: PositiveFloat
    up_to: Annotated[int, Field(ge=1, le=MAX_REGIONS)]

    def describe(self) -> str:
        return f"marks under {self.under_mm:g} mm are acceptable, up to {self.up_to}"


class Doubt(Frozen):
    """A training part whose score disagrees with its label."""

    file: str  # relative to the data set's folder, with forward slashes
    label: str
    score: float


class HeatmapSpec(Frozen):
    """Cell `i` of the graph's map is centred on pixel `stride * i`."""

    stride: PositiveInt
    calm: float  # map values up to this get the coldest colour


class Health(Frozen):
    """What sound captures look like. Each tuple has one entry for each channel of the graph."""

    level: tuple[tuple[float, float], ...]  # lowest and highest mean
    least_spread: tuple[float, ...]
    full_scale: float | None  # where the sensor clips; None for floats
    most_clipped: tuple[float, ...]  # share of pixels at full scale
    deep: bool  # every capture used more than 8 bits
    distinct: bool  # no capture had two equal channels
    # The centre and spread of each channel's traits, and how much better it may fit another's.
    traits: tuple[tuple[float, ...], ...]
    trait_spreads: tuple[tuple[float, ...], ...]
    swap_limit: float | None
    # Of good parts, for drift: the median `Vitals.look`, and the standard errors of `look_shifts`.
    look: tuple[tuple[float, ...], ...]
    look_errors: tuple[tuple[float, ...], ...]


class Golden(Frozen):
    file: FileName
    score: float


class Variant(Frozen):
    """A faster graph. Its scores are on the reference's scale, so one threshold serves both."""

    precision: Literal["fp16", "int8"]
    file: FileName
    golden_scores: tuple[float, ...]  # of the reference's golden inputs
    tolerances: tuple[PositiveFloat, ...]  # how far another machine may be from each
    highest_threshold: PositiveFloat  # above it, rounding may play a glaring defect down


class Manifest(Frozen):
    format: Literal[1, 2] = 2
    method: Literal["mcd", "spectral"]
    input: InputSpec
    threshold: PositiveFloat
    review_band: Annotated[float, Field(ge=0, lt=1)] = 0.0
    pixel_size: PositiveFloat | None = None  # millimetres on the part
    size_rule: SizeRule | None = None
    calibration: Calibration
    classes: tuple[str, ...] = ()  # of the defects in training, spelt as their folders
    doubts: tuple[Doubt, ...] = ()  # most doubtful first
    heatmap: HeatmapSpec
    health: Health
    # For a graph that takes any number of lines: how many on each side a pixel depends on.
    line_reach: NonNegativeInt | None = None
    scan_lines: PositiveFloat | None = None  # the mean length of the calibration's good scans
    sensor_regions: tuple[tuple[int, int], ...] | None = None  # (first row, number of rows)
    training: dict[str, str | int | float]  # how it was made; for people, never read back
    golden: Annotated[tuple[Golden, ...], Field(min_length=1)]
    variants: tuple[Variant, ...] = ()
    files: dict[FileName, str]  # the SHA-256 of every other file of the recipe

    @property
    def precisions(self) -> set[Precision]:
        """Of the graphs that can be trusted at this threshold."""
        trusted = (each for each in self.variants if self.threshold <= each.highest_threshold)
        return {"fp32", *(each.precision for each in trusted)}

    @model_validator(mode="after")
    def _variants_fit(self) -> Self:
        for each in self.variants:
            counts = {len(each.golden_scores), len(each.tolerances), len(self.golden)}
            if len(counts) > 1 or each.file not in self.files:
                raise ValueError(f"the {each.precision} variant lacks its file or golden scores")
        return self

    @field_validator("calibration")
    @classmethod
    def _honest_under_a_rule(cls, stated: Calibration, info: ValidationInfo) -> Calibration:
        """Scores alone cannot tell how many defects a size rule lets through."""
        if info.data.get("size_rule") is None or stated.under_rule:
            return stated
        return stated.model_copy(update={"escapes": Rate(errors=0, parts=0, low=0, high=1)})

    @property
    def pass_limit(self) -> float:
        """Where the review band starts; without one, the threshold."""
        return self.threshold * (1 - self.review_band)
