"""Every recipe version that this server has served, kept for rollback."""

from pathlib import Path

from pydantic import BaseModel, ValidationError

from inspectline_models.errors import NotFoundError
from inspectline_models.recipe import MANIFEST, Recipe, load_recipe, write_recipe, write_synced


class Choice(BaseModel):
    """What is served for as long as the recipe's folder holds `source`."""

    source: str
    serving: str
    previous: str | None = None


class Archive:
    def __init__(self, folder: Path) -> None:
        self._folder = folder

    def keep(self, recipe: Recipe, source: str) -> None:
        """Record that `recipe` is now served, while its folder holds version `source`."""
        home = self._folder / recipe.name
        if not (home / recipe.version).exists():
            write_recipe(home / recipe.version, recipe.document, recipe.files)
        choice = Choice(source=source, serving=recipe.version)
        if last := self.choice(recipe.name):
            choice.previous = last.previous if last.serving == recipe.version else last.serving
        if choice != last:
            write_synced(home / ".choice", choice.model_dump_json().encode())
            (home / ".choice").replace(home / "choice.json")

    def choice(self, name: str) -> Choice | None:
        try:
            return Choice.model_validate_json((self._folder / name / "choice.json").read_bytes())
        except (OSError, ValidationError):
            return None

    def versions(self, name: str) -> list[str]:
        """Newest first."""
        manifests = (self._folder / name).glob(f"[!.]*/{MANIFEST}")
        return [path.parent.name for path in sorted(manifests, key=lambda p: -p.stat().st_mtime)]

    def load(self, name: str, version: str) -> Recipe:
        if version not in (kept := self.versions(name)):
            raise NotFoundError(f"recipe {name} has no version '{version}'; it has {kept}")
        return load_recipe(self._folder / name / version, name)
