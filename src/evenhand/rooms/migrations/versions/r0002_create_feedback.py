"""Create the tables of feedback."""

import secrets
from typing import Any

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"


def _create_log_table(name: str, *columns: sa.Column[Any]) -> None:
    op.create_table(
        name,
        sa.Column("sequence", sa.BigInteger(), nullable=False),
        sa.Column("position", sa.Integer(), nullable=False),
        sa.Column("dataset_id", sa.Text(), nullable=False),
        *columns,
        sa.PrimaryKeyConstraint("sequence", "position", name=op.f(f"pk_{name}")),
    )


def upgrade() -> None:
    """Apply the revision."""
    head = op.create_table(
        "feedback_head",
        sa.Column("database_id", sa.Text(), nullable=False),
        sa.Column("sequence", sa.BigInteger(), nullable=False),
        sa.PrimaryKeyConstraint("database_id", name=op.f("pk_feedback_head")),
    )
    op.bulk_insert(head, [{"database_id": secrets.token_hex(16), "sequence": 0}])
    op.create_table(
        "feedback_datasets",
        sa.Column("id", sa.Text(), nullable=False),
        sa.Column("kind", sa.Text(), nullable=False),
        sa.Column("items", sa.JSON(), nullable=False),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_feedback_datasets")),
    )
    _create_log_table(
        "feedback_interactions",
        sa.Column("user_hash", sa.Text(), nullable=False),
        sa.Column("user_id", sa.Text(), nullable=False),
        sa.Column("item_id", sa.Text(), nullable=False),
        sa.Column("value", sa.Double(), nullable=False),
        sa.Column("list_id", sa.Text(), nullable=True),
    )
    op.create_index(
        op.f("ix_feedback_interactions_user_hash"), "feedback_interactions", ["user_hash"]
    )
    _create_log_table("feedback_items", sa.Column("cells", sa.JSON(), nullable=False))
    _create_log_table("feedback_deletions", sa.Column("user_hash", sa.Text(), nullable=False))
