"""What a failing disk does to a file: it changes one byte, or loses the end."""

import os


def flip(path, offset, mask=1):
    with path.open("r+b") as file:
        file.seek(offset)
        byte = file.read(1)[0]
        file.seek(offset)
        file.write(bytes([byte ^ mask]))


def flip_text(path, text):
    flip(path, path.read_bytes().rindex(text))


def damage_a_file(folder, rng):
    """Any file that holds anything. Return what was done."""
    path = rng.choice([path for path in sorted(folder.iterdir()) if path.stat().st_size])
    data = path.read_bytes()
    # Most of a database is unused space, and its header is a few bytes of many.
    used = [offset for offset in rng.choices(range(len(data)), k=20) if data[offset]]
    offset = rng.choice([*used[:3], rng.randrange(len(data)), rng.randrange(min(100, len(data)))])
    if rng.random() < 0.25:
        os.truncate(path, offset := rng.choice([offset, offset // 4096 * 4096]))
        return f"{path.name} cut at {offset}"
    if path.name == "node.json" and data[:offset].rstrip().endswith(b'"format":'):
        offset += 2  # A folder that says it has a later format is refused, and rightly.
    flip(path, offset, rng.randint(1, 255))
    return f"{path.name} flipped at {offset}"
