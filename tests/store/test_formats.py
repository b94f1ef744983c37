"""Stores that earlier releases wrote, in `formats/`."""

import gzip
from pathlib import Path

from service.rig import invoke, invoke_json

from mnistsearch.store import Store, schema
from searchspace import Recipe


def version(store):
    with store.database.transaction() as connection:
        return connection.scalar(schema.version.select())


def test_format_1_is_read_unchanged_and_searched_on(rig):
    file = rig.folder / "old.db"
    file.write_bytes(gzip.decompress((Path(__file__).parent / "formats/1.db.gz").read_bytes()))
    url, before = f"sqlite:///{file}", file.read_bytes()
    with Store(url) as store:
        study = store.study("old")
        trials = study.trials()
        assert [trial.state for trial in trials] == ["complete"] * 11
        assert trials[0].result.recipe == Recipe(epochs=2, batch=32)
        assert study.model(0) == b"model" and len(study.dataset().train) == 6
        assert invoke_json("front", "--storage", url)
        assert file.read_bytes() == before

        invoke("search", "--resume", "old", "--trials", 6, "--workers", 1, "--storage", url)
        assert study.trials()[:11] == trials and len(study.trials()) == 17
        assert version(store) == schema.FORMAT
