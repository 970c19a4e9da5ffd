"""A belt's lines and the blind columns, which rode in `sent`, get columns of their own."""

import sqlalchemy as sa
from alembic import op

revision = "0005"
down_revision = "0004"


def upgrade() -> None:
    sqlite = op.get_bind().dialect.name == "sqlite"
    for column, key in (("belt", "belt"), ("blind_columns", "blind")):
        op.add_column("results", sa.Column(column, sa.JSON))
        value = f"json_extract(sent, '$.{key}')" if sqlite else f"sent -> '{key}'"
        op.execute(f"UPDATE results SET {column} = {value} WHERE {value} IS NOT NULL")
