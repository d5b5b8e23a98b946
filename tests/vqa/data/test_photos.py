import numpy as np
from PIL import Image

from modbias.vqa.data.photos import ObjectBox, draw_attention, find_objects
from tests.vqa.made_up import write


def test_objects_come_from_cocos_instances(tmp_path):
    marks = [{"image_id": 9, "category_id": 1, "bbox": [20, 10, 80, 40], "segmentation": []}]
    coco = {"images": [{"id": 9, "width": 200, "height": 100}], "categories": [{"id": 1, "name": "dog"}]}
    write(tmp_path / "annotations/instances_val2014.json", coco | {"annotations": marks})
    assert find_objects([tmp_path]) == {"9": [ObjectBox("dog", (0.1, 0.1, 0.5, 0.5))]}


def test_attention_is_drawn_where_it_fell():
    drawn = draw_attention(Image.new("RGB", (100, 40), "white"), [[0, 0, 0.5, 1], [0.5, 0, 1, 1]], [0.2, 0.8])
    assert np.asarray(drawn)[20, [25, 75], 1].tolist() == [111, 255]
