"""Tables of tags as people save them."""

import csv
import json

import openpyxl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from mmwsod import UserError
from mmwsod.formats import limits
from mmwsod.formats.data import read_tags
from mmwsod.formats.options import ReadOptions
from tests.helpers import save_image

EXPECTED = {"007.jpg": ["cat", "dog"], "008.jpg": ["cat"], "deep/é 9.JPG": ["dog"], "010.jpg": []}


@pytest.fixture(scope="module")
def photos(tmp_path_factory):
    folder = tmp_path_factory.mktemp("photos")
    for name in (*EXPECTED, "unlisted.jpg"):
        save_image(folder / name, format="JPEG")
    return folder


@pytest.fixture
def read(photos, tmp_path):
    def tags_of(content, name="tags.csv", **options):
        if content is not None:
            (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        tags = read_tags(tmp_path / name, photos, ReadOptions(**options))
        return {image: [one.lower() for one in tags.classes_of(row)] for row, image in enumerate(tags.names)}

    return tags_of


@pytest.mark.parametrize(
    "text",
    [
        "Trail camera, spring; all sites\n,\nPhoto ID,Date,Species\n007,1/2,cat;dog\n"
        "008,1/2,cat\né 9,1/3,dog\n010,1/3,\n,,\n",
        "sep=;\nBild;Tiere\n7;cat, dog\n8;Cat\nE\u0301 9.jpg;dog\n10;N/A\n",
        "image|tags\n007.jpg|cat，dog\n# checked\n008.jpg|cat\u200b\nimage|tags\né 9.JPG|\u00a0dog\n010.jpg|-\n",
        "image_name,tags\r007,cat dog\r008,cat\ré 9,dog\r010,\r",
        'id,path,tags\n7,C:\\x\\007.jpg,"cat,dog" \n8,/home/me/008.jpg,cat\n9,D:\\y\\é 9.JPG,dog\n10,https://a.test/010.jpg?s=1,\n',
        "file,tag 1,tag 2\n007.jpg,cat,dog\n008.jpg,cat\né 9.JPG,,dog\n010.jpg,,\n",
        ",file,notes,cat,dog,Unlabeled\n0,007.jpg,dark,x,X,\n1,008.jpg,,x,,\n2,é 9,,,✓,\n3,010.jpg,,,,1\n",
        'name;cat;dog\n007;"1,0";1,00\n008;WAHR;FALSCH\né 9;no;yes\n010;0;0\n',
        "image,tags\n007,['cat' 'dog']\n008,\"('cat',)\"\né 9,{'dog'}\n010,[]\n",
        'choice,id,image\n"{""choices"": [""cat"", ""dog""]}",1,/data/upload/3/0a1b2c3d-007.jpg\n'
        "cat,2,/data/upload/3/ffffffff-008.jpg\n"
        "dog,3,/data/local-files/?d=deep/%C3%A9%209.JPG\n,4,/data/upload/3/010.jpg\n",
        "filename,width,height,class,xmin\n007.jpg,7,8,cat,1\n007.jpg,7,8,dog,1\n"
        "008.jpg,7,8,cat,1\né 9,7,8,dog,1\n010,7,8,,\n",
        '007.jpg cat dog\n008.jpg cat\n"é 9.JPG" dog\n010.jpg\n',
    ],
)
def test_every_spelling_gives_the_same_tags(read, text):
    assert read(text) == EXPECTED


def test_json_records_and_maps(read):
    records = [dict(file_name=name, labels=tags) for name, tags in EXPECTED.items()]
    assert read("\n".join(map(json.dumps, records)) + "\n", "metadata.jsonl") == EXPECTED
    for content in (records, EXPECTED, dict(classes=[], images=EXPECTED)):
        assert read(json.dumps(content), "tags.json") == EXPECTED


def test_a_workbook(read, tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["Notes", "about the trip"])
    sheet = book.create_sheet("Tags")
    for row in (
        ["Title"],
        [],
        [None, "id", "cat", "dog"],
        [None, 7, True, 1],
        [None, 8.0, 1, 0],
        [None, "é 9", 0, 1],
        [None, 10, 0, False],
    ):
        sheet.append(row)
    book.save(tmp_path / "tags.xlsx")
    (tmp_path / "~$tags.xlsx").write_text("lock")
    assert read(None, ".") == EXPECTED
    book.copy_worksheet(sheet).delete_rows(4)
    book.save(tmp_path / "tags.xlsx")
    with pytest.raises(UserError, match=r"'Tags' and 'Tags Copy'.*--sheet"):
        read(None, "tags.xlsx")
    assert read(None, "tags.xlsx", sheet="Tags") == EXPECTED
    with pytest.raises(UserError, match="Cannot read the workbook"):
        read("image,tags", "tags.xlsx")


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16", "utf-16-le"])
def test_another_encoding_must_be_named(read, encoding):
    content = "image\ttags\n007\tcafé\n".encode(encoding)
    with pytest.raises(UserError, match="--encoding"):
        read(content)
    assert read(content, encoding=encoding) == {"007.jpg": ["café"]}


@pytest.mark.parametrize(
    ("cells", "options", "first", "said"),
    [
        ("sea lion,sea,lion", {}, ["lion", "sea"], "read as separating"),
        ("sea lion,sea,lion", dict(tag_separator=";"), ["sea lion"], ""),
        ("sea lion,sea,lion;cat", {}, ["sea lion"], ""),
        ("sea lion,lion,cat", {}, ["sea lion"], ""),
        ("sea lion,lion,cat", dict(tag_separator=" "), ["lion", "sea"], ""),
        ("a b,a,a b c,a c", {}, ["a b"], "part of a name"),
        ("cat/dog;x,cat,dog", dict(tag_separator="/"), ["cat", "dog;x"], ""),
    ],
)
def test_when_spaces_separate(read, cells, options, first, said, capsys):
    rows = "".join(f"{name},{cell}\n" for name, cell in zip(EXPECTED, cells.split(","), strict=False))
    assert read(f"image,tags\n{rows}", **options)["007.jpg"] == first
    printed = capsys.readouterr().err
    assert said in printed and bool(said) == bool(printed)


def test_a_denied_tag_is_absent_and_an_unasked_one_unknown(photos, tmp_path):
    (tmp_path / "tags.csv").write_text(
        "ImageID,Source,LabelName,Confidence\n007,a,cat,1\n007,a,dog,0\n008,a,dog,1\n"
    )
    assert read_tags(tmp_path, photos).tags.tolist() == [[1, -1], [0, 1]]


@pytest.mark.parametrize(
    ("text", "message", "options", "tags"),
    [
        (
            "image,tags\n007,cat dog\n008,cat\n010,dog\né 9,sea lion\n",
            "--tag-separator",
            dict(tag_separator=" "),
            ["cat", "dog"],
        ),
        ("image,site,animal\n007,north,cat\n", "--tag-column", dict(tag_column="Animal"), ["cat"]),
        (
            "image,tags\n011,dog\n007,cat\n012,dog\n",
            r"row 2: the image '011'.*2 are missing.*--skip-missing",
            dict(skip_missing=True),
            ["cat"],
        ),
    ],
)
def test_an_unclear_file_names_the_option_that_settles_it(read, text, message, options, tags):
    with pytest.raises(UserError, match=message):
        read(text)
    assert read(text, **options)["007.jpg"] == tags


@pytest.mark.parametrize(
    ("limit", "what"), [("MAX_ROWS", "rows"), ("MAX_CLASSES", "classes"), ("MAX_LABEL_FILE_BYTES", "bytes")]
)
def test_limits(read, limit, what, monkeypatch):
    monkeypatch.setattr(limits, limit, 1)
    with pytest.raises(UserError, match=f"more than 1 {what}"):
        read("image,tags\n007,cat;dog\n008,cat\n")


@given(
    title=st.sampled_from([[], [["My tags"], []], [["Site 4", ""], ["by", "", ""]]]),
    order=st.permutations(range(3)),
    delimiter=st.sampled_from(",;\t"),
    quoting=st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
    ending=st.sampled_from(["\n", "\r\n"]),
    spelling=st.sampled_from(
        [str, str.upper, lambda name: name[:-4], lambda name: "C:\\a\\" + name.replace("/", "\\")]
    ),
)
def test_any_mix_of_habits(photos, title, order, delimiter, quoting, ending, spelling):
    rows = [["Image", "Tags", "n"], *([spelling(name), ", ".join(tags), 8] for name, tags in EXPECTED.items())]
    with (photos / "table.csv").open("w", newline="", encoding="utf-8-sig") as file:
        writer = csv.writer(file, delimiter=delimiter, quoting=quoting, lineterminator=ending)
        writer.writerows([*title, *([row[place] for place in order] for row in rows)])
    tags = read_tags(photos / "table.csv")
    assert {name: tags.classes_of(row) for row, name in enumerate(tags.names)} == EXPECTED


def test_whole_names_need_no_listing_of_the_folder(read, monkeypatch):
    monkeypatch.setattr("mmwsod.formats.image_names.list_images", None)
    assert read("My tags\nimage,tags\n007.jpg,cat;dog\n") == {"007.jpg": ["cat", "dog"]}
