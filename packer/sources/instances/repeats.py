"""Pictures that several entries or label files describe."""

from collections.abc import Iterator, Sequence

import msgspec
from msgspec import UNSET

from packer.recipe.instance_keys import InstanceKeys, Yolo
from packer.sources.context import SourceContext
from packer.sources.instances.annotated_image import AnnotatedImage
from packer.sources.instances.annotation import packed
from packer.sources.source import SourcePicture


def settled(
    images: Sequence[tuple[AnnotatedImage, SourcePicture]],
    source: InstanceKeys,
    context: SourceContext,
) -> Iterator[tuple[AnnotatedImage, SourcePicture]]:
    """Under `repeated`. A listing with the first one's instances is a copy, and needs no choice.

    Under `merge`, the first listing is whole only when the last has been passed.
    """
    choice = "keep" if isinstance(source, Yolo) else source.repeated
    firsts: dict[object, AnnotatedImage] = {}
    contents: dict[object, dict[bytes, bytes]] = {}  # of the first listings that are repeated
    for image, picture in images:
        key = picture.content, image.height, image.width
        first = firsts.setdefault(key, image)
        if first is not image and choice != "keep":
            known = contents[key] = contents.get(key) or _by_content(first)
            added = _by_content(image)
            if choice is UNSET and (added.keys() != known.keys() or image.png != first.png):
                context.findings.add("image_repeated", image.called(picture))
            elif choice == "merge" and image.png == first.png:
                first.annotations += [added[content] for content in added if content not in known]
                first.captions += [one for one in image.captions if one not in first.captions]
                first.plain &= image.plain
                first.lacks_masks |= image.lacks_masks
                known.update(added)
                continue
        yield image, picture


def _by_content(image: AnnotatedImage) -> dict[bytes, bytes]:
    """Each annotation, under what it is without its id."""
    bare = (packed(msgspec.structs.replace(item, id=None)) for item in image.instances())
    return dict(zip(bare, image.annotations, strict=True))
