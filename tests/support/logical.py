"""A node's tables, without what depends on when that node happened to flush.

Runs are cut at each flush, and pruned rows are freed later, so two nodes differ byte for byte.
"""

from collections import defaultdict

from raftcast.watch.runs import Runs

# They are left out when they hold what every format-1 database implies.
_AT_FORMAT_1 = {"active_format": [(1,)], "next_position": [(0,)]}


def logical_tables(db):
    """A table that is missing reads as an empty one."""
    names = db.execute("SELECT name FROM sqlite_master WHERE type = 'table'").fetchall()
    tables = {name: db.execute(f"SELECT * FROM {name}").fetchall() for (name,) in names}
    for name in (
        "position",
        "digest",
        "erasure",
        "runs",
        "positions",
        "abandoned_cell_sets",
        "unfreed_changes",
    ):
        tables.pop(name, None)
    for name in ("idempotency_keys", "clients"):
        tables[name] = sorted(row[1:] for row in tables.get(name, ()))
    tables["messages"] = sorted(tables.get("messages", ()))  # Each flush writes room by room.
    # A room's broadcasts are numbered from wherever its node migrated it.
    tables["broadcasts"] = [row[:4] for row in tables.get("broadcasts", ())]
    tables["rooms"] = [row[:11] + row[12:] for row in tables.get("rooms", ())]
    tables["versions"], tables["positions"] = _versions(db, tables["documents"])
    tables["content"] = _content(tables.pop("cells"), {row[9] for row in tables["documents"]})
    kept = {name: rows for name, rows in tables.items() if rows and rows != _AT_FORMAT_1.get(name)}
    return defaultdict(list, kept)


def _versions(db, documents):
    versions, positions, runs = [], [], Runs(db)
    for document, _, _, oldest, *_ in documents:
        for run in runs.starting_at(document, oldest):
            numbered = enumerate(run.changes, run.first_version)
            versions += [
                (document, number, change) for number, change in numbered if number >= oldest
            ]
            placed = enumerate(run.positions, run.last_version + 1 - len(run.positions))
            positions += [(at, document, number) for number, at in placed if number >= oldest]
    return versions, sorted(positions)


def _content(cells, current_sets):
    newest = {(each, key): value for each, key, _, value in sorted(cells, key=lambda c: c[:3])}
    return [(*at, value) for at, value in newest.items() if value and at[0] in current_sets]
