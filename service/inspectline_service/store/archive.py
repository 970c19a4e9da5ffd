"""What is served: every version of each recipe, the one in force, and who decided so."""

import json
import time
from dataclasses import asdict, dataclass
from typing import Literal

from sqlalchemy import Connection, bindparam, select

from inspectline_models.errors import ConflictError, NotFoundError, UnknownRecipeError
from inspectline_models.manifest import Manifest
from inspectline_models.recipe import Recipe, read_recipe
from inspectline_models.runtime import References
from inspectline_service.store.database import Database
from inspectline_service.store.objects import RECIPE_FILES, Objects
from inspectline_service.store.references import newer_references
from inspectline_service.store.schema import audit, choices, products, versions

_CHOICES = select(choices)
_DOCUMENT = select(versions.c.document).filter_by(
    recipe=bindparam("name"), version=bindparam("version")
)


@dataclass(frozen=True)
class Choice:
    recipe: str
    source: str  # the version that last came from the recipes folder
    serving: str
    active: bool  # False once it is retired


@dataclass(frozen=True)
class Change:
    action: Literal["folder", "threshold", "size_rule", "promote", "rollback", "retire"]
    actor: str = "server"
    reason: str = ""


@dataclass(frozen=True)
class AuditEntry:
    id: int
    time: float
    recipe: str
    action: str
    actor: str
    reason: str
    previous: str | None
    version: str
    threshold: float
    station: str | None  # for `select` and `deselect`, where `previous` is a recipe


def check_seen(name: str, serving: str | None, seen: str | None) -> None:
    if serving != seen:
        raise ConflictError(f"recipe {name} is now at version {serving}, not {seen}; look again")


class Archive:
    def __init__(self, database: Database, objects: Objects) -> None:
        self._database, self._objects = database, objects

    def refresh(self, recipe: Recipe) -> References | None:
        """The references that are in force for it, if they are not its own."""
        found = newer_references(self._database, recipe, None)
        return found[1] if found else None

    def choices(self) -> dict[str, Choice]:
        return {row.recipe: Choice(*row) for row in self._database.rows(_CHOICES)}

    def choice(self, name: str, retired_too: bool = False) -> Choice:
        known = {key: each for key, each in self.choices().items() if each.active or retired_too}
        if name not in known:
            raise UnknownRecipeError(f"expected one of {sorted(known)}, got {name[:80]!r}")
        return known[name]

    def keep_files(self, recipe: Recipe) -> None:
        for file, checksum in recipe.manifest.files.items():
            self._objects.put(f"{RECIPE_FILES}/{checksum}", recipe.files[file])

    def keep(self, recipe: Recipe) -> None:
        """Add a version of files that are kept already, without serving it."""
        with self._database.writing(alone=True) as connection:
            add_version(connection, recipe)

    def forget_unserved(self, name: str, these: set[str]) -> None:
        """Drop those that were never served, with the files that no other version has."""
        served = select(audit.c.version).filter_by(recipe=name)
        unserved = versions.delete().filter_by(recipe=name).where(versions.c.version.in_(these))
        with self._database.writing(alone=True) as connection:
            before = recipe_files(connection)
            connection.execute(unserved.where(versions.c.version.not_in(served)))
            unused = before - recipe_files(connection)
        for file in unused:
            self._objects.delete(file)

    def choose(self, recipe: Recipe, change: Change, replaces: str | None) -> None:
        """Have every server serve `recipe`, but only if `replaces` is still the one in force.

        Its files must be kept already, for it or for another version.
        """
        with self._database.writing(alone=True) as connection:
            add_version(connection, recipe)
            _decide(connection, recipe.name, recipe.version, recipe.manifest, change, replaces)

    def retire(self, name: str, change: Change, seen: str) -> None:
        """Have every server drop the recipe, if `seen` is still the version in force."""
        check_seen(name, self.choice(name).serving, seen)
        manifest = self.manifest(name, seen)
        with self._database.writing(alone=True) as connection:
            _decide(connection, name, seen, manifest, change, seen)

    def note_source(self, name: str, version: str) -> None:
        """The folder has caught up with a version that is served already."""
        with self._database.writing(alone=True) as connection:
            connection.execute(choices.update().filter_by(recipe=name).values(source=version))

    def previous(self, name: str) -> str | None:
        """The version to roll back to. One that was rolled back from is off the way back."""
        way: list[str] = []
        changes = select(audit.c.action, audit.c.version).filter_by(recipe=name, station=None)
        for action, version in self._database.search(changes.order_by(audit.c.id)):
            while action == "rollback" and version in way and way[-1] != version:
                way.pop()
            if way[-1:] != [version]:
                way.append(version)
        return way[-2] if len(way) > 1 else None

    def was_served(self, name: str, version: str) -> bool:
        entries = select(audit.c.id).filter_by(recipe=name, version=version)
        return bool(self._database.search(entries.limit(1)))

    def versions(self, name: str, model: str | None = None) -> list[str]:
        """Newest first; with `model`, only those of that graph."""
        query = select(versions.c.version).filter_by(recipe=name).order_by(versions.c.time.desc())
        return [
            row[0] for row in self._database.rows(query.filter_by(model=model) if model else query)
        ]

    def _document(self, name: str, version: str) -> bytes:
        if (document := self._database.value(_DOCUMENT, name=name, version=version)) is None:
            raise NotFoundError(
                f"recipe {name} has no version {version[:80]!r}; it has {self.versions(name)}"
            )
        return bytes(document)

    def manifest(self, name: str, version: str) -> Manifest:
        return Manifest.model_validate(json.loads(self._document(name, version)))

    def load(self, name: str, version: str, beside: Recipe | None = None) -> Recipe:
        """Files that it shares with `beside` are not fetched again."""

        def fetch(file: str, checksum: str) -> bytes:
            if beside and beside.manifest.files.get(file) == checksum:
                return beside.files[file]
            return self._objects.get(f"{RECIPE_FILES}/{checksum}")

        home = f"the kept version {version} of {name}"
        return read_recipe(name, self._document(name, version), fetch, home)

    def audit(self, name: str | None, before: int | None, limit: int) -> list[AuditEntry]:
        query = select(audit).order_by(audit.c.id.desc()).limit(limit)
        query = query.filter_by(recipe=name) if name else query
        query = query if before is None else query.where(audit.c.id < before)
        return [AuditEntry(**row._mapping) for row in self._database.rows(query)]


def recipe_files(connection: Connection) -> set[str]:
    """The objects that the kept versions name."""
    documents = connection.scalars(select(versions.c.document))
    checksums = {each for text in documents for each in json.loads(text)["files"].values()}
    return {f"{RECIPE_FILES}/{checksum}" for checksum in checksums}


def _decide(
    connection: Connection,
    name: str,
    version: str,
    manifest: Manifest,
    change: Change,
    replaces: str | None,
) -> None:
    last = connection.execute(_CHOICES.filter_by(recipe=name)).first()
    check_seen(name, last.serving if last else None, replaces)
    if last and not last.active and change.action in ("threshold", "size_rule"):
        raise ConflictError(f"recipe {name} has been retired; look again")
    if change.action == "promote":
        promoted = products.update().filter_by(recipe=name, candidate=version)
        if not connection.execute(promoted.values(candidate=None)).rowcount:
            raise ConflictError(f"version {version} is no longer the candidate; look again")
    source = version if change.action == "folder" else last.source if last else ""
    connection.execute(choices.delete().filter_by(recipe=name))
    choice = Choice(name, source, version, change.action != "retire")
    connection.execute(choices.insert(), asdict(choice))
    entry = {"recipe": name, "version": version, "previous": replaces, "time": time.time()}
    connection.execute(audit.insert(), entry | asdict(change) | {"threshold": manifest.threshold})


def add_version(connection: Connection, recipe: Recipe) -> None:
    if not connection.scalar(_DOCUMENT, {"name": recipe.name, "version": recipe.version}):
        row = {"recipe": recipe.name, "version": recipe.version, "time": time.time()}
        connection.execute(
            versions.insert(), row | {"model": recipe.model, "document": recipe.document}
        )
