"""The headings that say what a column holds. Each group is in order of preference."""

from protoadapt.data.class_names import loose_name

PATH_HEADINGS = ("path", "filepath", "imagepath", "file", "filename", "image", "paths", "images")
ID_HEADINGS = ("imagename", "imageid", "imgpath", "img", "imgname", "imgid", "fileid", "id")
LABEL_HEADINGS = (
    *("label", "labels", "class", "classname", "labelname", "category", "classid", "target"),
    *("choice", "labelid", "categoryname", "categoryid"),
)
PART_HEADINGS = ("domain", "split", "subset", "set", "partition")
# Beside other columns, these are not the labels.
DETAIL_HEADINGS = ("index", "idx", "unnamed:0", "width", "height", "size", "fold", "date", "annotator")
KNOWN_HEADINGS = {*PATH_HEADINGS, *ID_HEADINGS, *LABEL_HEADINGS, *PART_HEADINGS, *DETAIL_HEADINGS}


def heading_key(heading: object) -> str:
    return loose_name(str(heading).lstrip("#"))


def is_known_heading(cell: str) -> bool:
    return heading_key(cell) in KNOWN_HEADINGS
