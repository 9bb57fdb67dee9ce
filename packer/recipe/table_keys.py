"""The keys of the sources whose samples are rows."""

from packer.recipe.key_types import Keys


class Table(Keys, frozen=True, tag_field="type", tag="table"):
    pass


class WebDataset(Keys, frozen=True, tag_field="type", tag="webdataset"):
    pass
