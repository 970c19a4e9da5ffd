"""`inspectline dataset export` and `inspectline compare`."""

import json
from datetime import datetime
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from inspectline_service.cli.options import (
    AsItIs,
    Data,
    Device,
    Json,
    Label,
    LayoutOption,
    Precision,
    Subfolders,
    Unmarked,
    filing,
)
from inspectline_service.cli.settings import with_settings
from inspectline_service.cli.summary import print_evaluation
from inspectline_service.settings import StoreSettings

_ESCAPES_RISE = 3  # 1 and 2 are taken by errors and wrong options
dataset = typer.Typer(help="Make data sets from the line's results.", no_args_is_help=True)


@dataset.command()
@with_settings
def export(
    settings: StoreSettings,
    out: Annotated[Path, Argument(help="A new folder; it gets good/ and one for each class.")],
    recipe: Annotated[str | None, Option(help="Needed if several recipes have reviews.")] = None,
    station: Annotated[str | None, Option(help="Only this station's parts.")] = None,
    since: Annotated[datetime | None, Option(help="Only parts from this time on, in UTC.")] = None,
) -> None:
    """Write the reviewed captures as a training folder. The server may keep running."""
    from inspectline_service.store.results import ResultStore
    from inspectline_service.store.search import Filter
    from inspectline_service.teaching.exporting import export_reviewed

    wanted = Filter(recipe=recipe, station=station, since=since)
    written, skipped = export_reviewed(ResultStore(settings, upgrade=False), out, wanted)
    print(
        f"Wrote to {out}:", ", ".join(f"{count} {label}" for label, count in written.most_common())
    )
    if skipped:
        print(
            f"Note: {skipped} reviewed results are left out: the capture was not kept, or unsound."
        )


@with_settings
def compare(
    settings: StoreSettings,
    old: Annotated[Path, Argument(help="The recipe in use: its folder, or its name with --data.")],
    new: Annotated[Path, Argument(help="The recipe to replace it.")],
    data: Data,
    as_json: Json = False,
    layout: LayoutOption = None,
    label: Label = None,
    subfolders: Subfolders = None,
    unmarked: Unmarked = None,
    device: Device = "auto",
    precision: Precision = "auto",
    folder: AsItIs = False,
) -> None:
    """Show which verdicts a retrained recipe changes, before it goes live.

    Exits with status 3 if more defective parts escape the new one.
    """
    from inspectline_models.captures.decode import Hints
    from inspectline_models.judge import Judge
    from inspectline_service.cli.addressing import address
    from inspectline_training.comparison import changes
    from inspectline_training.evaluation import evaluate

    judges = [
        Judge(found.recipe, device, allowed=precision, refresh=found.refresh())
        for found in (address(each, settings, folder) for each in (old, new))
    ]
    filed = filing(label, subfolders, unmarked)
    before, after = (evaluate(judge, data, Hints(layout), filed) for judge in judges)
    changed = changes(before, after)
    status = typer.Exit(_ESCAPES_RISE if after.escapes.errors > before.escapes.errors else 0)
    if as_json:
        listed = [vars(change) for change in changed]
        print(json.dumps({"old": before.summary(), "new": after.summary(), "changes": listed}))
        raise status
    for name, judge, result in zip(("Old", "New"), judges, (before, after), strict=True):
        print(f"{name}: recipe {judge.recipe.name}, version {judge.recipe.version}")
        print_evaluation(result)
    print(f"{len(changed)} of {len(before.outcomes)} verdicts change")
    for change in changed:
        print(f"  {change.effect:<18}{change.old:>9} -> {change.new:<10}{change.file}")
    raise status
