"""Commands for `lock` and `work` to run, and a look at what is left of them."""

from pathlib import Path

# It prints the pids of itself, a child, and an orphan in a session of its own. None heeds SIGTERM.
STUBBORN = """
trap '' TERM
sleep 100 & child=$!
orphan=$(setsid sleep 100 >/dev/null 2>&1 & echo $!)
echo $$ $child $orphan >&2
wait
"""


def pids_from(stream):
    return [int(word) for word in stream.readline().split()]


def alive(pids):
    def is_alive(pid):
        try:
            return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] != "Z"
        except (FileNotFoundError, ProcessLookupError):
            return False

    return [*filter(is_alive, pids)]
