"""A shift or a lot in figures: yield over time, what was wrong, and where."""

from collections import Counter
from dataclasses import dataclass

from pydantic import BaseModel
from sqlalchemy import Integer, cast, func, select

from inspectline_models.labels import GOOD
from inspectline_models.verdict import Verdict
from inspectline_service.names import DROPPED
from inspectline_service.store.database import Database
from inspectline_service.store.schema import maps, results
from inspectline_service.store.search import Filter

_STEPS = (60, 300, 900, 1800, 3600, 3 * 3600, 6 * 3600, 86400, 7 * 86400, 30 * 86400, 365 * 86400)
_MOST_PERIODS = 48
_MOST_REJECTS = 20_000  # that the classes and the map are counted from
_PAGE = 250
_GRID = 24  # cells along each side of the map


@dataclass(frozen=True)
class Period:
    start: float  # Unix seconds
    verdicts: dict[Verdict, int]


@dataclass(frozen=True)
class Share:
    name: str | None  # None: no class was named; `good`: a review overturned the reject
    parts: int


class Report(BaseModel):
    first: float | None
    last: float | None
    verdicts: dict[Verdict, int]
    versions: list[str]
    period_seconds: int
    periods: list[Period]  # only those with parts
    rejects_counted: int
    classes: list[Share]  # most common first
    grid: int
    places: list[tuple[int, int, int]]  # row, column, and the regions whose centres lie there
    example: int | None  # a result whose picture can lie under the map


def report(database: Database, wanted: Filter) -> Report:
    scope = [*wanted.conditions(), results.c.station != DROPPED]
    kinds = (results.c.version, results.c.verdict)
    figures = (func.count(), func.min(results.c.time), func.max(results.c.time))
    groups = database.search(select(*kinds, *figures).where(*scope).group_by(*kinds))
    first = min((row[3] for row in groups), default=None)
    last = max((row[4] for row in groups), default=None)
    span = (last or 0) - (first or 0)
    step = next((each for each in _STEPS if span / each < _MOST_PERIODS), _STEPS[-1])

    # PostgreSQL rounds where SQLite cuts off.
    quotient = results.c.time / step
    period = cast(func.floor(quotient) if database.shared else quotient, Integer).label("period")
    timed = select(period, results.c.verdict).where(*scope).subquery()
    periods: dict[int, dict[Verdict, int]] = {}
    for index, verdict, parts in database.search(select(timed, func.count()).group_by(*timed.c)):
        periods.setdefault(index, dict.fromkeys(Verdict, 0))[verdict] = parts

    classes: Counter[str | None] = Counter()
    places: Counter[tuple[int, int]] = Counter()
    columns = [
        results.c[name] for name in ("id", "label", "defect_class", "regions", "capture", "belt")
    ]
    rejects = select(*columns, maps.c.height, maps.c.width).join_from(results, maps)
    rejects = rejects.where(*scope, results.c.verdict == Verdict.REJECT)
    page, example = rejects.order_by(results.c.id.desc()).limit(_PAGE), None
    following = page
    while classes.total() < _MOST_REJECTS and (rows := database.search(following)):
        following = page.where(results.c.id < rows[-1].id)
        for row in rows:
            classes[row.label or (row.defect_class and row.defect_class.lower())] += 1
            example = example or (row.id if row.capture else None)
            top = row.belt["top"] if row.belt else 0  # of a chunk's map, on its belt
            for box in row.regions if row.label != GOOD else ():
                y, x = max(box["y"] - top, 0) + box["height"] / 2, box["x"] + box["width"] / 2
                places[min(int(_GRID * y / row.height), _GRID - 1), int(_GRID * x / row.width)] += 1
    return Report(
        first=first,
        last=last,
        verdicts={each: sum(row[2] for row in groups if row.verdict == each) for each in Verdict},
        versions=sorted({row.version for row in groups if row.version}),
        period_seconds=step,
        periods=[Period(index * step, periods[index]) for index in sorted(periods)],
        rejects_counted=classes.total(),
        classes=[Share(*each) for each in classes.most_common()],
        grid=_GRID,
        places=[(*cell, count) for cell, count in places.items()],
        example=example,
    )
