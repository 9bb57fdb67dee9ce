"""Findings about class folders and labels."""

from packer.finding_codes.levels import note, stop, warning

CODES = {
    "splits_as_classes": stop(
        "splits among the class folders",
        "each is a class",
        'To pack one split, make it the `root`, or add `pattern: "$one"` to the source.',
        'To pack all, with a field `split`, add `pattern: "$all"`.',
        "If the pictures have no classes, also add `labels: none`.",
    ),
    "masks_as_classes": stop(
        "masks among the labelled pictures",
        "each is a sample",
        "To pair them, give the source `type: pairs` and `members: $members`, and add "
        "`fields: {mask: {kind: mask}}`.",
        "To leave them out, choose the pictures with `pattern` or `files`.",
    ),
    "class_nested": stop(
        "class folders that lie deeper than others",
        "each is a class",
        "If the first folder is the class, as in ImageFolder, add `labels: top` to the source.",
        "If each folder is a class, add `classes: $classes`.",
    ),
    "class_folder_empty": warning(
        "empty class folders", "they have no label; list all names as classes, or remove them"
    ),
    "numbers_ranked": warning(
        "classes named by numbers", "ranked as text; labels: number keeps the numbers"
    ),
    "class_twins": warning(
        "classes whose names are all but equal", "kept apart; correct the names, or list them all"
    ),
    "class_respelled": note(
        "classes that `like` or `classes` has in another letter case or spacing",
        "each has that class's label",
    ),
    "class_combined": stop(
        "labels that name several classes",
        "each is a class of its own",
        'If a cell lists several, give the source `type: table` and `separator: "$mark"`.',
        "If each is one class, add `classes: $classes` to the source.",
    ),
    "class_placeholder": stop(
        "labels that may mean a missing value",
        "each is a class",
        "To leave a table's rows with them out, add `classes: $others` to the source, and "
        "`on_error: skip`.",
        "If they are classes, add `classes: $classes` to the source.",
    ),
    "numbers_reordered": stop(
        "class folders that count up, and that ranking as text would number otherwise",
        "ranked as text",
        "If each folder's number is its label, add `labels: number` to the source.",
        "For the labels that ImageFolder gives, add `labels: top`.",
    ),
    "classes_differ": stop(
        "classes that have other labels in the training split",
        "ranked within this split alone",
        "To take the labels of the training pack, add its path to the recipe: `like: train.pack`.",
        "Or list all names in the source of every split: `classes: $classes`.",
    ),
    "like_differs": stop(
        "fields normalized otherwise than in the like pack",
        "normalized as this recipe says",
        "To normalize as the like pack does, remove `normalize` from this recipe.",
    ),
}
