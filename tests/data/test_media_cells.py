"""Media as it is published and exported: ids, other machines' paths and base64."""

import base64
import io

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image

from modbias import InputError
from modbias.data.config import DataConfig
from modbias.data.dataset import read_dataset
from modbias.data.locating import Locator
from tests.colours import write_manifest
from tests.data.folders import lay_out
from tests.data.media.samples import read_frames


@pytest.fixture
def find(read, tmp_path):
    """Gives what each path leads to among some files: a file, or the reason why its row is left out."""

    def find(files, *paths):
        lay_out(tmp_path, dict.fromkeys(files.split(), "x"))
        dataset = read(*({"media": path} for path in paths))
        found = {item.id: str(item.media).removeprefix(f"{tmp_path}/") for item in dataset.items}
        found |= {entry.item: entry.reason for entry in dataset.skipped}
        return [found[str(n + 1)] for n in range(len(paths))]

    return find


@pytest.mark.parametrize(
    ("written", "file"),
    [
        ("red", "red.mp4"),
        (4010069381, "NExTVideo/1106/4010069381.mp4"),
        ("0WjR6cSMi2A.3", "clips/0WjR6cSMi2A.3.MP4"),
        ("caf\u00e9.jpg", "cafe\u0301.jpg"),
        ("1106/77", "videos/1106/77.mp4"),
        (299207, "val2017/000000299207.jpg"),
        (9, "val2014/COCO_val2014_000000000009.jpg"),
        ("ZS9XR.mp4", "video/star/Charades_v1_480/ZS9XR.mp4"),
        ("/home/ana/shoot/cats/1.jpg", "photos/cats/1.jpg"),
        ("C:\\Users\\Ana\\cats\\1.jpg", "cats/1.jpg"),
        ("s3://bucket/cats/my%2Bcat.jpg?versionId=3", "cats/my+cat.jpg"),
        ("/data/local-files/?d=shoot%2Fcats/1.jpg", "cats/1.jpg"),
        ("/data/upload/7/4e264230-tabby.jpg", "images/tabby.jpg"),
        ("/data/upload/7/4e264230-tabby.jpg", "images/4e264230-tabby.jpg"),
    ],
)
def test_a_file_is_found_below_the_manifest(find, written, file):
    assert find(f"{file} dogs/1.jpg cat_9.jpg videos/1107/77.mp4", written) == [file]


def test_an_ambiguous_match_is_named(find):
    same_name, same_id = find("cats/1.jpg dogs/1.jpg a.mp4 a.jpg", "/mnt/1.jpg", "a")
    assert "fits 2 files, such as cats/1.jpg and dogs/1.jpg" in same_name
    assert "fits 2 files, such as a.jpg and a.mp4" in same_id


def test_two_paths_never_share_a_file_by_its_name_alone(find):
    for reason in find("flat/1.jpg", "/mnt/cats/1.jpg", "/mnt/dogs/1.jpg"):
        assert "2 different paths fit the one file 1.jpg" in reason
    assert find("dogs/2.jpg", "/mnt/cats/2.jpg", "/mnt/dogs/2.jpg") == ["/mnt/cats/2.jpg", "dogs/2.jpg"]


def test_a_missing_file_is_not_replaced_by_one_of_its_name(find):
    assert find("2.jpg masks/1.jpg", "1.jpg", "2.jpg") == ["1.jpg", "2.jpg"]
    assert find("cats/4.jpg dogs/3.jpg", "/mnt/cats/3.jpg", "/mnt/cats/4.jpg") == ["/mnt/cats/3.jpg", "cats/4.jpg"]


@settings(max_examples=40, derandomize=True, deadline=None)
@given(st.sets(st.tuples(*[st.sampled_from("abc")] * 3), min_size=1))
def test_a_moved_tree_is_found_file_for_file(tmp_path_factory, names):
    paths = ["/".join(parts) + ".jpg" for parts in names]
    top = lay_out(tmp_path_factory.mktemp("tree"), {f"copy/{path}": "x" for path in paths})
    locator = Locator(top, top, lambda: [f"/old/{path}" for path in paths])
    assert [locator.locate(f"/old/{path}") for path in paths] == [top / "copy" / path for path in paths]


def encoded(colour, kind="PNG"):
    Image.new("RGB", (8, 8), colour).save(file := io.BytesIO(), kind, lossless=True)
    return base64.b64encode(file.getvalue()).decode()


def colours(dataset):
    return [[each.getpixel((0, 0)) for each in read_frames(item.media, 1, None)] for item in dataset.items]


@pytest.mark.parametrize("kind", ["PNG", "JPEG", "GIF", "WEBP", "BMP", "TIFF"])
def test_base64_is_decoded_however_it_is_written(read, kind):
    text = encoded("white", kind)
    url_safe = text[:4] + text[4:].replace("+", "-").replace("/", "_")
    forms = [text, text.rstrip("="), f"data:image/x;base64,{text}", f"{text[:60]}\n{text[60:]}", url_safe]
    assert colours(read(*({"media": form} for form in forms))) == [[(255, 255, 255)]] * len(forms)


def test_vlmevalkit_rows_share_pictures_by_index_and_list_several(tmp_path):
    red, blue = encoded("red"), encoded("blue")
    rows = [("index", "image", "label"), (1000007, 7, "a"), (7, red, "b"), (8, [blue, red], "c"), (9, 8, "d")]
    (tmp_path / "set.tsv").write_text("\n".join("\t".join(map(str, row)) for row in rows))
    red, blue = (255, 0, 0), (0, 0, 255)
    assert colours(read_dataset(tmp_path, DataConfig())) == [[red], [red], [blue, red], [blue, red]]


def test_the_group_comes_from_the_name(tmp_path):
    names = ["Diving/v_Diving_g01_c01.avi", "Diving/v_Diving_g01_c02.avi", "Rowing/v_Rowing_g01_c01.avi"]
    manifest = write_manifest(tmp_path / "items.jsonl", [{"media": name, "label": "x"} for name in names])
    for data in (lay_out(tmp_path / "ucf", dict.fromkeys(names, "x")), manifest):
        dataset = read_dataset(data, DataConfig(group_pattern=r"v_(.+)_c\d+"))
        assert [item.group for item in dataset.items] == ["Diving_g01", "Diving_g01", "Rowing_g01"]
    with pytest.raises(InputError, match="not a regular expression"):
        read_dataset(manifest, DataConfig(group_pattern="(v"))
