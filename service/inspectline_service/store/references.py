"""Dark and white references that were refreshed on the running server."""

import time

import numpy as np
from sqlalchemy import select

from inspectline_models.recipe import Recipe
from inspectline_models.runtime import References
from inspectline_service.store.database import Database
from inspectline_service.store.schema import references


def save_references(database: Database, recipe: Recipe, pair: References) -> int:
    row = {"time": time.time(), "recipe": recipe.name, "model": recipe.model}
    row |= {kind: line.astype("<f4").tobytes() for kind, line in vars(pair).items()}
    with database.writing(alone=True) as connection:
        connection.execute(references.delete().where(references.c.recipe == recipe.name))
        return int(
            connection.execute(references.insert().returning(references.c.id), row).scalar_one()
        )


def newer_references(
    database: Database, recipe: Recipe, known: int | None
) -> tuple[int, References] | None:
    """A refresh outlives a new threshold, but not a retraining, which brings its own references."""
    query = select(references).filter_by(recipe=recipe.name, model=recipe.model)
    if not (rows := database.rows(query.where(references.c.id > (known or 0)))):
        return None
    row = rows[0]
    shape = (-1, 1, recipe.manifest.input.width)
    dark, white = (np.frombuffer(data, "<f4").reshape(shape) for data in (row.dark, row.white))
    return row.id, References(dark, white)
