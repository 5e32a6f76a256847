"""A state that is scrubbed while its rows come and go."""

import random

import pytest

from raftcast.cluster import erasure
from raftcast.cluster.storage.page_checksums import PAGE_SIZE

from support.platform_team import traces_in

SECRET = "hunter2"
SIZES = 0, 20, 500, 990, 1100, 4040, 4100, 4600, 8200, 30_000


@pytest.mark.parametrize("seed", range(4))
def test_a_copy_keeps_every_row_and_nothing_of_a_deleted_one(simulate, monkeypatch, seed):
    monkeypatch.setattr(erasure, "_PART_BYTES", 8 * PAGE_SIZE)
    cluster, rng, rows = simulate(1), random.Random(seed), {}
    store = cluster["n1"].store

    def write(key, text=None):
        store.begin()
        if text is None:
            rows.pop(key, None)
            store.db.execute("DELETE FROM sample WHERE key = ?", (key,))
        else:
            size = len(rows[key]) if key in rows else rng.choice(SIZES) + rng.randrange(60)
            rows[key] = value = (text * size)[:size]  # Of the same size, it is written in place.
            update = "INSERT INTO sample VALUES (?, ?) ON CONFLICT DO UPDATE SET value = ?"
            store.db.execute(update, (key, value, value))

    def churn(count):
        for _ in range(count):
            write(rng.randrange(200), rng.choice([None, "a", "b"]))

    store.begin()
    store.db.execute("CREATE TABLE sample (key INTEGER PRIMARY KEY, value TEXT)")
    store.db.execute("CREATE INDEX by_value ON sample (value)")
    for key in range(300):
        write(key, SECRET)
    store.commit()
    for key in rng.sample(range(300), 300):
        write(key)
    churn(150)
    store.erase_through = store.applied.number  # As if the last entry had asked.
    store.db.execute("UPDATE erasure SET requested = ?", (store.erase_through,))
    store.commit()
    assert traces_in(cluster.folder("n1"), SECRET)

    cluster.run_until(lambda: "transfer-scrubbed" in cluster.members["n1"].disk.names())
    for _ in range(12):
        cluster.run(0.001)
        cluster.run_until(lambda: not store.paused)
        churn(30)
        store.checkpoint(lambda _: None)
    assert not store.scrubbed_through, "the rows changed while it was copied"
    cluster.run_until(lambda: cluster["n1"].erasure.erased_through)
    assert traces_in(cluster.folder("n1"), SECRET) == []
    assert store.db.pragma("integrity_check") == "ok"
    assert dict(store.db.execute("SELECT * FROM sample")) == rows
