"""What settles a file of tags that can be read in more than one way."""

from dataclasses import dataclass


@dataclass(frozen=True)
class ReadOptions:
    """The commands' options of these names, and the keywords of their functions.

    Attributes:
        encoding: That of a text table, by Python's name for it.
        tag_separator: What stands between the tags in a cell. Nothing else then does.
        tag_column: The heading of the column that lists the tags.
        sheet: The name of a workbook's sheet.
        skip_missing: Leave out the images that are listed but not there.
    """

    encoding: str = "utf-8-sig"
    tag_separator: str | None = None
    tag_column: str | None = None
    sheet: str | None = None
    skip_missing: bool = False
