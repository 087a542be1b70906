"""Store the genres of an export's unmatched entries."""

import sqlalchemy as sa
from alembic import op

revision = "0003"
down_revision = "0002"


def upgrade() -> None:
    """Apply the revision."""
    op.add_column("room_unmatched_entries", sa.Column("genres", sa.Text()))
