"""Which version of a recipe a command means: the one in a folder, or the one that is served."""

import getpass
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from inspectline_models.errors import StoreError, UsageError
from inspectline_models.recipe import Recipe, load_recipe
from inspectline_models.runtime import References
from inspectline_service.recipes.pointer import pointer_for
from inspectline_service.settings import StoreSettings

if TYPE_CHECKING:
    from inspectline_service.store.archive import Archive


@dataclass(frozen=True)
class Addressed:
    recipe: Recipe
    folder: Path | None  # None where it was asked for by name
    archive: "Archive | None" = None  # set where `recipe` is the version that is served

    def refresh(self) -> References | None:
        """Under other references than the line's, its scans would get other scores."""
        found = self.archive.refresh(self.recipe) if self.archive else None
        if found:
            note("scans with no references beside them are corrected by the line's last refresh")
        return found


def note(text: str) -> None:
    print(f"Note: {text}", file=sys.stderr)


def actor(name: str) -> str:
    """For the audit log."""
    if not name.strip():
        try:
            name = getpass.getuser()
        except (KeyError, OSError):  # a container's user may have no name
            name = "engineer"
    return f"{name.strip()} at the command line"


def open_archive(settings: StoreSettings) -> "Archive":
    from inspectline_service.store.results import ResultStore

    return ResultStore(settings, upgrade=False).archive


def _has_store(settings: StoreSettings) -> bool:
    return bool(settings.database) or (settings.data / "results.db").is_file()


def _store_of(folder: Path, settings: StoreSettings) -> StoreSettings | None:
    """The one that was named, else the one whose server takes this folder, else the default."""
    named = bool(settings.model_fields_set & {"data", "database"})
    if not named and (pointer := pointer_for(folder)):
        if pointer.own_database:
            raise UsageError(
                f"the line may have moved on from {folder}. Give the server's --database to use "
                "the served version, or --folder to use the folder as it is"
            )
        settings = settings.model_copy(update={"data": pointer.data, "objects": pointer.objects})
        named = True
    if _has_store(settings):
        return settings
    if named:
        note(f"{settings.data} holds no store, so {folder} is used as it is")
    elif sys.stderr.isatty():
        note(f"{folder} is used as it is; if a line runs this recipe, give the server's --data")
    return None


def address(target: Path, settings: StoreSettings, as_it_is: bool = False) -> Addressed:
    """A name means the served version. So does a folder, once the line has moved on from it."""
    by_name = not as_it_is and len(target.parts) == 1 and not target.exists()
    if by_name and (_has_store(settings) or "data" in settings.model_fields_set):
        archive = open_archive(settings)
        served = archive.load(target.name, archive.choice(target.name).serving)
        return Addressed(served, None, archive)
    recipe = load_recipe(target)
    if as_it_is or (found := _store_of(target, settings)) is None:
        return Addressed(recipe, target)
    try:
        return _in_force(recipe, target, open_archive(found))
    except StoreError as error:
        raise UsageError(
            f"cannot tell which version of {recipe.name} is served: {error}. "
            "--folder uses the folder as it is"
        ) from error


def _in_force(recipe: Recipe, folder: Path, archive: "Archive") -> Addressed:
    name, choice = recipe.name, archive.choices().get(recipe.name)
    if choice is None or not choice.active:
        return Addressed(recipe, folder)
    if recipe.version == choice.serving:
        return Addressed(recipe, folder, archive)
    limit = archive.manifest(name, choice.serving).threshold
    moved = (
        f"the line serves version {choice.serving} of {name}, with threshold {limit:.4g}; {folder} "
        f"holds version {recipe.version}, with {recipe.manifest.threshold:.4g}"
    )
    if recipe.version == choice.source:
        note(f"{moved}. The served one is used; --folder uses the other.")
        return Addressed(archive.load(name, choice.serving, beside=recipe), folder, archive)
    if archive.versions(name, recipe.model):
        note(f"{moved}. The folder is used; the name {name} with --data gives the served one.")
    return Addressed(recipe, folder)
