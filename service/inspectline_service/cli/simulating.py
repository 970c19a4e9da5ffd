"""`inspectline simulate`."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from inspectline_service.cli.options import Seed, positive, sizes

app = typer.Typer(help="Make a simulated data set of two folds.", no_args_is_help=True)

Out = Annotated[Path, Argument(help="A new folder; it gets fold0/ and fold1/.")]
Good = Annotated[int, Option(min=0, help="Good parts, in both folds together.")]
Defective = Annotated[int, Option(min=0, help="Defective parts, in both folds together.")]
Contrast = Annotated[float, Option(parser=positive, metavar="FACTOR", help="Under 1 is fainter.")]


def _done(out: Path, method: str) -> None:
    print(f"Simulated parts are in {out / 'fold0'} and {out / 'fold1'}. Next:")
    print(f"  inspectline train {method} {out / 'fold0'} --out recipes/NAME")


@app.command()
def panels(
    out: Out,
    seed: Seed = 0,
    good: Good = 327,
    defective: Defective = 134,
    contrast: Contrast = 1.0,
    size: Annotated[str, Option(metavar="HxW")] = "150x150",
) -> None:
    """Display patches under 4 lights at 3 focal planes, with masks."""
    from inspectline_training.simulators.panels import simulate_panels

    height, width = sizes(size, 2, "--size")
    simulate_panels(out, seed, good, defective, contrast, (height, width))
    _done(out, "mcd")


@app.command()
def cubes(
    out: Out,
    seed: Seed = 0,
    good: Good = 120,
    defective: Defective = 84,
    contrast: Contrast = 1.0,
    bands: Annotated[int, Option(min=2, max=4096)] = 224,
    size: Annotated[str | None, Option(metavar="HxW", help="64x64; from RGB, 256x256.")] = None,
    material: Annotated[
        list[str] | None,
        Option(
            help="polyethylene, pet, polystyrene (the default three), stone or wood. Repeatable."
        ),
    ] = None,
    from_rgb: Annotated[
        Path | None, Option(help="Interpolate this RGB data set to 300 bands instead.")
    ] = None,
) -> None:
    """Near-infrared cubes of product on a belt, with small foreign bodies and masks."""
    from inspectline_training.simulators.cubes import PLASTICS, simulate_cubes
    from inspectline_training.simulators.from_rgb import cubes_from_rgb

    height, width = sizes(size or ("256x256" if from_rgb else "64x64"), 2, "--size")
    if from_rgb:
        cubes_from_rgb(from_rgb, out, seed, (height, width))
    else:
        materials = tuple(material or PLASTICS)
        simulate_cubes(out, seed, good, defective, (bands, height, width), contrast, materials)
    _done(out, "spectral")
