import os


def seeds(default):
    """SEEDS=17 replays one, and SEEDS=0-1999 runs those."""
    first, _, last = os.environ.get("SEEDS", default).partition("-")
    return range(int(first), int(last or first) + 1)
