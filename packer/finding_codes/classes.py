"""Findings about class folders and labels."""

from packer.finding_codes.levels import stop, warning

CODES = {
    "splits_as_classes": warning(
        "splits among the class folders",
        'each is a class; set root to one split, or the pattern "{split}/{label}/*"',
    ),
    "masks_as_classes": warning(
        "masks among the labelled pictures", "each is a sample; use type: pairs, or a pattern"
    ),
    "class_nested": warning(
        "class folders that lie deeper than others",
        "each is a class; labels: top joins them as ImageFolder does",
    ),
    "class_folder_empty": warning(
        "empty class folders", "they have no label; list all names as classes, or remove them"
    ),
    "numbers_ranked": warning(
        "classes named by numbers", "ranked as text; labels: number keeps the numbers"
    ),
    "class_twins": warning(
        "classes whose names are all but equal", "kept apart; mend the names, or list them all"
    ),
    "class_combined": warning(
        "labels that name several classes", "each is a class of its own; list them if that is meant"
    ),
    "class_placeholder": warning(
        "labels that may mean a missing value", "each is a class; list them if that is meant"
    ),
    "classes_differ": stop(
        "classes that have other labels in the training split",
        "ranked within this split alone",
        "To take the labels of the training pack, add its path to the recipe: `like: train.pack`.",
        "Or list all names in the source of every split: `classes: $classes`.",
    ),
    "like_differs": warning("fields normalized otherwise than in the like pack", "kept"),
}
