"""Turning figures and a template into one HTML file."""

import base64
import io
from pathlib import Path

from jinja2 import Environment, PackageLoader, StrictUndefined
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from PIL import Image

from inspectline_models.calibration import describe_rate

GOOD_COLOUR, DEFECT_COLOUR, INK = "#3b6ea5", "#d9731a", "#30343b"


def new_chart(x: str, y: str, width: float = 4.4) -> tuple[Figure, Axes]:
    figure = Figure((width, 3.2), dpi=160, layout="constrained")
    axes = figure.subplots()
    axes.set(xlabel=x, ylabel=y)
    axes.spines[["top", "right"]].set_visible(False)
    axes.grid(alpha=0.2)
    return figure, axes


def with_legend(figure: Figure) -> Figure:
    figure.legend(loc="outside upper center", ncols=5, frameon=False, fontsize="small")
    return figure


def data_url(picture: Figure | Image.Image) -> str:
    stream = io.BytesIO()
    if isinstance(picture, Figure):
        picture.savefig(stream, format="png", metadata={"Software": None})
    else:
        picture.save(stream, "PNG")
    return "data:image/png;base64," + base64.b64encode(stream.getvalue()).decode()


def write_page(path: Path, template: str, **values: object) -> None:
    environment = Environment(
        loader=PackageLoader(__package__), autoescape=True, undefined=StrictUndefined
    )
    environment.filters |= {"data_url": data_url, "rate": describe_rate}
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(environment.get_template(template).render(values), "utf-8", "replace")
