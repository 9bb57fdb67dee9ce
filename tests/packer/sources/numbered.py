"""Pictures that say which one they are."""

from support import noise, save


def pictures(root, *names):
    """Each picture's first pixel is its place among `names`."""
    for number, name in enumerate(names):
        pixels = noise(6, 6, seed=number)
        pixels[0, 0] = number
        save(root / "data" / name, pixels, format="PNG")
    return root / "data"


def firsts(pack, field="image"):
    return [sample[field][0, 0, 0] for sample in pack]
