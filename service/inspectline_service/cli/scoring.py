"""`inspectline score`, `evaluate` and `calibrate`."""

import json
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import inspectline
from inspectline_models.errors import UsageError
from inspectline_service.cli.options import (
    AsItIs,
    By,
    Data,
    Device,
    FalseAlarms,
    FalseReject,
    Json,
    Label,
    LayoutOption,
    Precision,
    Reason,
    ReviewBand,
    ServedOrFolder,
    Subfolders,
    Unmarked,
    filing,
    packing_named,
    positive,
    sizes,
)
from inspectline_service.cli.settings import with_settings
from inspectline_service.cli.summary import print_evaluation, print_recipe
from inspectline_service.settings import StoreSettings

_SCORED = ("score", "threshold", "version", "defect_class", "region_count", "verdict")
_WHERE_THEY_APPLY = ("error", "detail", "blind_columns")


@with_settings
def score(
    settings: StoreSettings,
    recipe: ServedOrFolder,
    files: Annotated[list[str], Argument(help="Captures, or folders of them.")],
    as_json: Json = False,
    layout: LayoutOption = None,
    shape: Annotated[str | None, Option(metavar="C,H,W", help="Of raw files.")] = None,
    packing: Annotated[
        str | None, Option(metavar="FORMAT", help="Of raw files, such as mono12p or bayerrg8.")
    ] = None,
    device: Device = "auto",
    precision: Precision = "auto",
    folder: AsItIs = False,
) -> None:
    """Judge captures as the server would. Exits 0 whatever the verdicts are."""
    from inspectline_service.cli.addressing import address
    from inspectline_training.folders.listing import captures_at

    stated = sizes(shape, 3, "--shape") if shape else None
    size, packed = (stated[0], stated[1], stated[2]) if stated else None, packing_named(packing)
    found = address(recipe, settings, folder)
    loaded = inspectline.Recipe(found.recipe, device, precision, found.refresh()).warm()
    for file in (each for given in files for each in captures_at(given, loaded.manifest.input)):
        result = loaded.inspect(file, layout=layout, shape=size, packing=packed)
        line = {"file": file} | {name: getattr(result, name) for name in _SCORED}
        line["regions"] = [vars(region) for region in result.regions]
        line |= {name: value for name in _WHERE_THEY_APPLY if (value := getattr(result, name))}
        print(json.dumps(line) if as_json else f"{result.verdict:<10}{file}: {result.describe()}")


@with_settings
def evaluate(
    settings: StoreSettings,
    recipe: ServedOrFolder,
    data: Data,
    as_json: Json = False,
    report: Annotated[Path | None, Option(help="Write one self-contained HTML file.")] = None,
    gradients: Annotated[
        bool, Option("--gradients", help="Show in the report which channels drove each score.")
    ] = False,
    layout: LayoutOption = None,
    label: Label = None,
    subfolders: Subfolders = None,
    unmarked: Unmarked = None,
    device: Device = "auto",
    precision: Precision = "auto",
    folder: AsItIs = False,
) -> None:
    """Measure AUROC, accuracy, false rejects and escapes on a labelled data set."""
    from inspectline_service.cli.addressing import address

    found = address(recipe, settings, folder)
    loaded = inspectline.Recipe(found.recipe, device, precision, found.refresh())
    filed = filing(label, subfolders, unmarked)
    result = inspectline.evaluate(
        loaded, data, report=report, gradients=gradients, layout=layout, filing=filed
    )
    if as_json:
        about = {"version": loaded.version, "threshold": loaded.threshold}
        print(json.dumps(about | result.summary()))
    else:
        print(f"Recipe {loaded.name}, version {loaded.version}, on {data}")
        print_evaluation(result)


@with_settings
def calibrate(
    settings: StoreSettings,
    recipe: ServedOrFolder,
    data: Annotated[
        Path | None, Argument(help="New labelled parts; without, the recipe's held-out scores.")
    ] = None,
    false_reject: FalseReject = None,
    false_alarms: FalseAlarms = None,
    threshold: Annotated[
        float | None, Option(parser=positive, metavar="SCORE", help="Set it by hand.")
    ] = None,
    review_band: ReviewBand = None,
    pixel_size: Annotated[
        float | None,
        Option(parser=positive, metavar="MM", help="One pixel's side on the part, in millimetres."),
    ] = None,
    accept_under: Annotated[
        float | None,
        Option(parser=positive, metavar="MM", help="A size rule: shorter marks are acceptable."),
    ] = None,
    accept_up_to: Annotated[
        int | None,
        Option(min=1, metavar="COUNT", help="How many such marks one part may have; at first 1."),
    ] = None,
    no_size_rule: Annotated[bool, Option("--no-size-rule", help="Remove the size rule.")] = False,
    out: Annotated[Path | None, Option(help="Write a new recipe here, not in place.")] = None,
    layout: LayoutOption = None,
    label: Label = None,
    subfolders: Subfolders = None,
    unmarked: Unmarked = None,
    folder: AsItIs = False,
    by: By = "",
    reason: Reason = "",
) -> None:
    """Set a threshold, pixel size or size rule without retraining, as a new version."""
    from inspectline_models.calibration import Policy
    from inspectline_models.captures.decode import Hints
    from inspectline_models.recipe import check_destination, save_recipe
    from inspectline_models.size_rule import size_rule, with_sizes
    from inspectline_service.cli.addressing import actor, address
    from inspectline_training.recalibration import recalibrate

    if (false_reject or false_alarms) and threshold:
        rate = "--false-reject" if false_reject else "--false-alarms"
        raise UsageError(f"give {rate} or --threshold, not both")
    placing = bool(false_reject or false_alarms or threshold)
    if no_size_rule and (accept_under or accept_up_to):
        raise UsageError("give a size rule or --no-size-rule, not both")
    sizing = bool(pixel_size or accept_under or accept_up_to or no_size_rule)
    scoring = bool(data or placing) or review_band is not None
    if not (scoring or sizing):
        raise UsageError(
            "give DATA, --false-reject, --false-alarms, --threshold, --review-band, --pixel-size "
            "or --accept-under"
        )
    found = address(recipe, settings, folder)
    old, home = found.recipe, out or found.folder
    if home:
        check_destination(home, replace=not out)
    rule = None if no_size_rule else old.manifest.size_rule
    if accept_under:
        rule = size_rule(accept_under, accept_up_to or (rule.up_to if rule else 1))
    elif accept_up_to:
        if rule is None:
            raise UsageError("--accept-up-to needs --accept-under")
        rule = size_rule(rule.under_mm, accept_up_to)
    new = with_sizes(old, pixel_size or old.manifest.pixel_size, rule)
    if scoring:
        band = old.manifest.review_band if review_band is None else review_band
        keep = not placing and (sizing or not data)
        policy = Policy(false_reject, threshold, band, false_alarms)
        filed = filing(label, subfolders, unmarked)
        new = recalibrate(
            new, data, policy, Hints(layout), keep, filed, found.refresh() if data else None
        )
    if found.archive and not out and new.version != old.version:
        from inspectline_service.store.archive import Change

        found.archive.choose(new, Change("threshold", actor(by), reason), old.version)
    print_recipe(save_recipe(home, new, not out) if home else new, home or Path("the store"))
