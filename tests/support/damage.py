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
    # It must not depend on the bytes themselves, some of which differ from run to run.
    anywhere = rng.randrange(len(data))
    page_end = min(anywhere // 4096 * 4096 + 4096, len(data))  # A page fills from its end.
    near_a_pages_end = max(0, page_end - rng.randint(1, 600))
    near_the_start = rng.randrange(min(rng.choice([100, 2000]), len(data)))
    offset = rng.choice([anywhere, near_a_pages_end, near_a_pages_end, near_the_start])
    if rng.random() < 0.25:
        os.truncate(path, offset := rng.choice([offset, offset // 4096 * 4096]))
        return f"{path.name} cut at {offset}"
    if path.name == "node.json" and data[:offset].rstrip().endswith(b'"format":'):
        offset += 2  # A folder that says it has a later format is refused, and rightly.
    flip(path, offset, rng.randint(1, 255))
    return f"{path.name} flipped at {offset}"
