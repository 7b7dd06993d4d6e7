"""The skills as the last `matins apply` found them, for a process that loads none itself."""

from dataclasses import fields

from matins.db.database import Sql, Transaction
from matins.db.expressions import as_json
from matins.definitions.catalogue import Catalogue, SkillSpec

_KNOWN = {field.name for field in fields(SkillSpec)}


def replace(tx: Transaction, catalogue: Catalogue) -> None:
    tx.execute("DELETE FROM skills")
    for name, skill in catalogue.everything.items():
        tx.execute(
            "INSERT INTO skills (name, spec) VALUES (:name, :spec)",
            name=name,
            spec=as_json(vars(skill)),
        )


def catalogue(sql: Sql) -> Catalogue:
    # A newer release may have stored fields that this one does not know.
    specs = sql.values("SELECT spec FROM skills")
    found = (SkillSpec(**{key: spec[key] for key in _KNOWN & spec.keys()}) for spec in specs)
    return Catalogue.of(found)
