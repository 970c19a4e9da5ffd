"""Putting together everything that the adapters share."""

from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass

from inspectline_models.errors import RecipeError, UsageError
from inspectline_service.inspection.attempts import Attempts
from inspectline_service.inspection.frames import Frames
from inspectline_service.inspection.inspector import Inspector
from inspectline_service.inspection.journal import Journal
from inspectline_service.inspection.pipeline import Pipeline
from inspectline_service.inspection.recent import Recent
from inspectline_service.inspection.steps import Steps
from inspectline_service.inspection.uploads import Uploads
from inspectline_service.monitoring.drift import Drift, DriftReport
from inspectline_service.monitoring.metrics import Metrics
from inspectline_service.recipes.catalog import Catalog
from inspectline_service.recipes.inbox import Inbox
from inspectline_service.settings import Settings
from inspectline_service.store import folder
from inspectline_service.store.database import locate
from inspectline_service.store.drift import load_drift
from inspectline_service.store.results import ResultStore
from inspectline_service.store.selections import Selections
from inspectline_service.store.sign_outs import SignOuts
from inspectline_service.store.sqlite import SqliteFile
from inspectline_service.teaching.shadow import Shadow
from inspectline_service.teaching.trainer import Trainer


@dataclass(frozen=True)
class Core:
    settings: Settings
    metrics: Metrics
    store: ResultStore
    catalog: Catalog
    inbox: Inbox
    attempts: Attempts
    inspector: Inspector
    uploads: Uploads
    recent: Recent
    drift: Drift
    sign_outs: SignOuts
    trainer: Trainer
    shadow: Shadow
    selections: Selections

    def drift_reports(self) -> list[DriftReport]:
        models = {name: entry.recipe.model for name, entry in self.catalog.entries.items()}
        return load_drift(self.store.database, models)


def _open_store(settings: Settings) -> ResultStore:
    if folder.is_full(settings.data):
        folder.drop_ballast(settings.data)
    folder.check_not_lost(settings)
    if isinstance(place := locate(settings.data, settings.database), SqliteFile) and place.size():
        place.check_at_start()
    return ResultStore(settings)


def _check_recipes(settings: Settings, catalog: Catalog) -> None:
    """With no recipe at all, it starts to be taught. With only broken ones, something is wrong."""
    if catalog.entries:
        return
    if not settings.recipes.is_dir():
        raise UsageError(
            f"{settings.recipes} is not a folder of recipes; for an empty server, make it"
        )
    if catalog.inbox_problems:
        advice = "; ".join(catalog.problems().values())
        raise RecipeError(f"{settings.recipes} holds no recipe that can be served: {advice}")


def _watch_recipes(metrics: Metrics, catalog: Catalog) -> None:
    metrics.watch(
        "recipe_info",
        "Served recipes",
        ["recipe", "version", "device"],
        lambda: {
            (name, entry.recipe.version, entry.judge.graph.device): 1
            for name, entry in catalog.entries.items()
        },
    )
    metrics.watch(
        "recipe_problem",
        "Recipes that failed to load, or whose folder is refused or missing",
        ["recipe"],
        lambda: {(name,): 1 for name in catalog.problems()},
    )


@contextmanager
def open_core(settings: Settings) -> Iterator[Core]:
    """With the data folder claimed, and the recipes loaded and warm."""
    with ExitStack() as stack:
        stack.enter_context(folder.claimed(settings))
        store = stack.enter_context(closing(_open_store(settings)))
        journal = Journal(settings.data / folder.JOURNAL, sole_record=not store.database.shared)
        stack.callback(journal.close)
        metrics, catalog = Metrics(), Catalog(store, settings.device, settings.precision)
        inbox = Inbox(settings, store, catalog)
        inbox.check()
        catalog.follow()
        _check_recipes(settings, catalog)
        _watch_recipes(metrics, catalog)
        metrics.asked_device.labels(settings.device).set(1)
        selections, stations = Selections(store.database, store.archive), settings.fieldbus_stations
        attempts = Attempts(
            store, journal, stations, queued=settings.plc_writes, veto=selections.check
        )
        recent, drift = Recent(), Drift()
        steps = Steps(catalog, attempts, Frames(store), recent, drift, settings.keep_passes)
        pipeline = Pipeline(steps)
        inspector = Inspector(settings, store, catalog, attempts, pipeline, metrics, selections)
        stack.callback(inspector.close)
        uploads = Uploads(inspector, catalog, settings.max_body)
        trainer = Trainer(settings, store, "server", enabled=settings.trainer == "auto")
        shadow = Shadow(store, catalog, recent.get, settings)
        stack.callback(shadow.close)
        stack.enter_context(inspector.subscribed(shadow.offer))
        yield Core(
            settings,
            metrics,
            store,
            catalog,
            inbox,
            attempts,
            inspector,
            uploads,
            recent,
            drift,
            SignOuts(store.database),
            trainer,
            shadow,
            selections,
        )
