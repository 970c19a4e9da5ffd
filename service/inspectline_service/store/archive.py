"""Every recipe version that was served, which one is to be served now, and who decided so."""

import json
import time
from dataclasses import asdict, dataclass
from typing import Literal

from sqlalchemy import bindparam, select

from inspectline_models.errors import ConflictError, NotFoundError
from inspectline_models.manifest import Manifest
from inspectline_models.recipe import Recipe, read_recipe
from inspectline_service.store.database import Database
from inspectline_service.store.objects import Objects
from inspectline_service.store.schema import audit, choices, versions

_CHOICES = select(choices)
_DOCUMENT = select(versions.c.document).filter_by(
    recipe=bindparam("name"), version=bindparam("version")
)


@dataclass(frozen=True)
class Choice:
    recipe: str
    source: str  # the version that last came from a folder
    serving: str
    previous: str | None
    active: bool  # False once its folder is gone


@dataclass(frozen=True)
class Change:
    action: Literal["folder", "threshold", "rollback"]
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


class Archive:
    def __init__(self, database: Database, objects: Objects) -> None:
        self._database, self._objects = database, objects

    def choices(self) -> dict[str, Choice]:
        return {row.recipe: Choice(*row) for row in self._database.rows(_CHOICES)}

    def choose(self, recipe: Recipe, change: Change, instead_of: str | None = None) -> None:
        """Have every server serve `recipe`; with `instead_of`, only if that is served now."""
        name, version = recipe.name, recipe.version
        if change.action == "folder":  # the others bring no new files
            for file, checksum in recipe.manifest.files.items():
                self._objects.put(f"recipe-files/{checksum}", recipe.files[file])
        common = {"recipe": name, "version": version, "time": time.time()}
        with self._database.writing(alone=True) as connection:
            last = connection.execute(_CHOICES.filter_by(recipe=name)).first()
            if instead_of and last and last.serving != instead_of:
                raise ConflictError(
                    f"recipe {name} is now at version {last.serving}, not {instead_of}; look again"
                )
            if change.action == "folder" and last and last.source == version:
                return  # another server saw the same folder first
            if not connection.scalar(_DOCUMENT, {"name": name, "version": version}):
                kept = {"model": recipe.model, "document": recipe.document}
                connection.execute(versions.insert(), common | kept)
            previous = last and (last.previous if last.serving == version else last.serving)
            source = last.source if last and change.action != "folder" else version
            connection.execute(choices.delete().filter_by(recipe=name))
            choice = Choice(name, source, version, previous or None, True)
            connection.execute(choices.insert(), asdict(choice))
            entry = {"previous": last and last.serving, "threshold": recipe.manifest.threshold}
            connection.execute(audit.insert(), common | asdict(change) | entry)

    def set_active(self, name: str, active: bool) -> None:
        with self._database.writing() as connection:
            connection.execute(choices.update().filter_by(recipe=name).values(active=active))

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

    def load(self, name: str, version: str) -> Recipe:
        return read_recipe(
            name,
            self._document(name, version),
            lambda _, checksum: self._objects.get(f"recipe-files/{checksum}"),
            f"the kept version {version} of {name}",
        )

    def audit(self, name: str | None, before: int | None, limit: int) -> list[AuditEntry]:
        query = select(audit).order_by(audit.c.id.desc()).limit(limit)
        query = query.filter_by(recipe=name) if name else query
        query = query if before is None else query.where(audit.c.id < before)
        return [AuditEntry(**row._mapping) for row in self._database.rows(query)]
