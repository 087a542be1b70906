"""Alembic migrations, which `Database` applies when it first connects."""
