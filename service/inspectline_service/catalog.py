"""The recipes being served, kept in step with their folders while the line runs."""

import logging
import threading
import time
from dataclasses import dataclass, replace
from pathlib import Path

from inspectline_models.arrays import Floats
from inspectline_models.captures.paths import visible
from inspectline_models.errors import (
    InspectlineError,
    RecipeError,
    StoreError,
    UnknownRecipeError,
    UsageError,
)
from inspectline_models.judge import Judge
from inspectline_models.recipe import MANIFEST, Recipe, load_recipe
from inspectline_models.references import Kind, check_pair
from inspectline_models.runtime import References
from inspectline_service.archive import Archive
from inspectline_service.metrics import Metrics
from inspectline_service.settings import Settings
from inspectline_service.store.database import Database
from inspectline_service.store.references import load_references, save_references

_REMOVAL_GRACE_SECONDS = 10  # a folder that is deleted and copied again is missing for a while
_RETRY_SECONDS = 10
log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Entry:
    """One consistent view for a whole inspection. A change makes a new entry."""

    judge: Judge
    source: str  # the version in the recipe's folder; after a rollback, not the one served
    references: References | None
    references_id: int | None


def _signature(folder: Path) -> object:
    try:
        stats = {path: path.stat() for path in folder.rglob("*")}
    except OSError:  # it is changing under us
        return time.monotonic()
    return {path: (stat.st_ino, stat.st_ctime_ns, stat.st_size) for path, stat in stats.items()}


class Catalog:
    """Readers take no lock: the dictionaries are replaced whole, never changed."""

    def __init__(self, settings: Settings, database: Database, metrics: Metrics) -> None:
        self.entries: dict[str, Entry] = {}
        self.problems: dict[str, str] = {}  # folders that failed to load
        self.faults: dict[Judge, str] = {}  # judges whose inference failed
        self.archive = Archive(settings.data / "recipes")
        self._settings, self._database, self._metrics = settings, database, metrics
        self._single = (settings.recipes / MANIFEST).exists()
        self._lock = threading.Lock()
        self._signatures: dict[str, object] = {}
        self._tried: dict[str, float] = {}
        self._seen: dict[str, float] = {}
        if not settings.recipes.is_dir():
            raise UsageError(f"{settings.recipes} is not a folder of recipes")
        self.refresh()
        if not self.entries:
            causes = "; ".join(self.problems.values()) or "make one with `inspectline train`"
            raise RecipeError(f"{settings.recipes} holds no recipe that can be served: {causes}")

    def get(self, name: str) -> Entry:
        if entry := self.entries.get(name):
            return entry
        if problem := self.problems.get(name):
            raise RecipeError(problem)
        raise UnknownRecipeError(f"expected one of {sorted(self.entries)}, got {name[:80]!r}")

    def report_fault(self, judge: Judge, cause: str) -> None:
        self.faults = {**self.faults, judge: cause}

    def fault(self) -> str | None:
        faults = (self.faults.get(entry.judge) for entry in self.entries.values())
        return next(filter(None, faults), None) if self.entries else "no recipe is loaded"

    def refresh(self) -> None:
        """Load what changed, drop what is gone, and replay the goldens of what faulted."""
        with self._lock:
            try:
                self._follow_folders()
            except OSError as error:  # an unmounted share must not stop the line
                log.warning("cannot list %s: %s", self._settings.recipes, error.strerror)
            for name, entry in self.entries.items():
                if entry.judge in self.faults:
                    self._recover(name, entry)
            judges = {entry.judge for entry in self.entries.values()}
            if stale := self.faults.keys() - judges:
                self.faults = {key: why for key, why in self.faults.items() if key not in stale}

    def _follow_folders(self) -> None:
        root, now = self._settings.recipes, time.monotonic()
        folders = [root.resolve()] if self._single else visible(root)
        for folder in folders:
            if not folder.is_dir() or folder.resolve() == self._settings.data.resolve():
                continue
            name, signature = folder.name, _signature(folder)
            self._seen[name] = now
            again = name in self.problems and now > self._tried[name] + _RETRY_SECONDS
            if again or signature != self._signatures.get(name):
                self._signatures[name], self._tried[name] = signature, now
                self._load(folder)
        for name, seen in list(self._seen.items()):
            if now - seen > _REMOVAL_GRACE_SECONDS:
                del self._seen[name], self._signatures[name], self._tried[name]
                self.entries = {key: each for key, each in self.entries.items() if key != name}
                self._set_problem(name, None)
                log.info("recipe %s was removed", name)

    def _load(self, folder: Path) -> None:
        name, choice = folder.name, self.archive.choice(folder.name)
        try:
            recipe = load_recipe(folder)
            source = recipe.version
            if name not in self.entries or self.entries[name].source != source:
                if choice and choice.source == source != choice.serving:  # it was rolled back
                    recipe = self.archive.load(name, choice.serving)
                self._serve(recipe, source)
            self._set_problem(name, None)
        except InspectlineError as error:
            self._set_problem(name, str(error))
            if choice and name not in self.entries:
                try:
                    self._serve(self.archive.load(name, choice.serving), choice.source)
                except InspectlineError as second:
                    log.warning("the kept version of recipe %s fails too: %s", name, second)

    def _serve(self, recipe: Recipe, source: str) -> None:
        judge = Judge(recipe, self._settings.device)
        refreshed = load_references(self._database, recipe) if judge.references else None
        references_id, references = refreshed or (None, judge.references)
        try:
            self.archive.keep(recipe, source)
        except OSError as error:
            raise StoreError(f"cannot keep recipe {recipe.name}: {error.strerror}") from error
        self.entries = {
            **self.entries,
            recipe.name: Entry(judge, source, references, references_id),
        }
        self._publish()
        fields = {"recipe": recipe.name, "version": recipe.version, "device": judge.graph.device}
        log.info("serving recipe %s version %s on %s", *fields.values(), extra={"fields": fields})

    def _recover(self, name: str, entry: Entry) -> None:
        """A new session, since a CUDA error can leave the old one unusable, on the same device."""
        try:
            judge = Judge(entry.judge.recipe, entry.judge.graph.device)
        except InspectlineError as error:
            self.report_fault(entry.judge, str(error))
        else:
            self.entries = {**self.entries, name: replace(entry, judge=judge)}
            log.info("recipe %s passed its golden replay and is ready again", name)

    def _set_problem(self, name: str, problem: str | None) -> None:
        if problem and problem != self.problems.get(name):
            log.error("recipe %s was not loaded: %s", name, problem)
        others = {key: each for key, each in self.problems.items() if key != name}
        self.problems = {**others, name: problem} if problem else others
        self._publish()

    def _publish(self) -> None:
        self._metrics.recipes.clear()
        self._metrics.problems.clear()
        for name, entry in self.entries.items():
            judge = entry.judge
            self._metrics.recipes.labels(name, judge.recipe.version, judge.graph.device).set(1)
        for name in self.problems:
            self._metrics.problems.labels(name).set(1)

    def roll_back(self, name: str, version: str | None) -> None:
        """Serve a kept version, by default the one before, until the recipe's folder changes."""
        with self._lock:
            entry, choice = self.get(name), self.archive.choice(name)
            if not (version := version or (choice.previous if choice else None)):
                raise UsageError(f"recipe {name} has no earlier version")
            self._serve(self.archive.load(name, version), entry.source)

    def set_references(self, entry: Entry, lines: dict[Kind, Floats]) -> None:
        recipe = entry.judge.recipe
        with self._lock:
            current = self.get(recipe.name)
            if current.judge.recipe.version != recipe.version or current.references is None:
                raise RecipeError(f"recipe {recipe.name} changed meanwhile; send it again")
            old = current.references
            pair = References(lines.get("dark", old.dark), lines.get("white", old.white))
            check_pair(pair, recipe.manifest.input.bands or ())
            key = save_references(self._database, recipe, pair)
            changed = replace(current, references=pair, references_id=key)
            self.entries = {**self.entries, recipe.name: changed}
