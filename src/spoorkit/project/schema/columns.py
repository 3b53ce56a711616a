"""What every table is made from."""

from typing import Any

from sqlalchemy import Column, ForeignKey, Integer, MetaData, Row, Table

metadata = MetaData()
Record = Row[*tuple[Any, ...]]


def table(name: str, *columns: Column[Any]) -> Table:
    return Table(name, metadata, Column("id", Integer, primary_key=True, autoincrement=False), *columns)


def required(name: str, kind: Any, **options: Any) -> Column[Any]:
    return Column(name, kind, nullable=False, **options)


def link(name: str, target: str, **options: Any) -> Column[int]:
    return Column(name, Integer, ForeignKey(f"{target}.id"), **options)
