"""Dark and white references that were refreshed on the running server."""

import time

import numpy as np
from sqlalchemy import select

from inspectline_models.recipe import MODEL, Recipe
from inspectline_models.runtime import References
from inspectline_service.store.database import Database
from inspectline_service.store.schema import references


def save_references(database: Database, recipe: Recipe, pair: References) -> int:
    row = {"time": time.time(), "recipe": recipe.name, "model": recipe.manifest.files[MODEL]}
    row |= {kind: line.astype("<f4").tobytes() for kind, line in vars(pair).items()}
    with database.writing() as connection:
        connection.execute(references.delete().where(references.c.recipe == recipe.name))
        return connection.execute(references.insert(), row).lastrowid


def load_references(database: Database, recipe: Recipe) -> tuple[int, References] | None:
    """A refresh outlives a new threshold, but not a retraining, which brings its own references."""
    query = select(references).filter_by(recipe=recipe.name, model=recipe.manifest.files[MODEL])
    with database.reading() as connection:
        row = connection.execute(query).first()
    if row is None:
        return None
    shape = (-1, 1, recipe.manifest.input.width)
    dark, white = (np.frombuffer(data, "<f4").reshape(shape) for data in (row.dark, row.white))
    return row.id, References(dark, white)
