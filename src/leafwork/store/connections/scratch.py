"""Throwaway databases, for tests."""

from psycopg import sql
from psycopg.conninfo import make_conninfo

from leafwork.store.connections import driver


def create_database(server: str, name: str, template: str = "template1") -> str:
    """Returns the new database's address."""
    with driver.connect(server) as admin:
        admin.execute(
            sql.SQL("create database {} template {}").format(*map(sql.Identifier, (name, template)))
        )
    return make_conninfo(server, dbname=name)


def drop_database(server: str, name: str) -> None:
    with driver.connect(server) as admin:
        admin.execute(sql.SQL("drop database {} with (force)").format(sql.Identifier(name)))
