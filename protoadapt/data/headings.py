"""The headings that say what a column holds. Each group is in order of preference."""

from protoadapt.data.class_names import loose_name

PATH_HEADINGS = ("path", "filepath", "imagepath", "file", "filename", "image", "paths", "images")
ID_HEADINGS = ("imagename", "imageid", "imgpath", "imgfilename", "img", "imgname", "imgid", "fileid", "id")
LABEL_HEADINGS = (
    *("label", "labels", "class", "classname", "labelname", "category", "classid", "target"),
    *("choice", "labelid", "categoryname", "categoryid"),
)
PART_HEADINGS = (
    *("domain", "split", "subset", "set", "partition", "usage", "fold", "kfold"),
    *("istrain", "istraining", "isvalid", "istest"),
)
INDEX_HEADINGS = ("id", "index", "idx", "unnamed:0")
DETAIL_HEADINGS = ("width", "height", "date", "annotator")  # beside other columns, these are not the labels
KNOWN_HEADINGS = {
    *PATH_HEADINGS,
    *ID_HEADINGS,
    *LABEL_HEADINGS,
    *PART_HEADINGS,
    *INDEX_HEADINGS,
    *DETAIL_HEADINGS,
}


def heading_key(heading: object) -> str:
    return loose_name(str(heading).lstrip("#"))


def is_known_heading(cell: str) -> bool:
    return heading_key(cell) in KNOWN_HEADINGS
