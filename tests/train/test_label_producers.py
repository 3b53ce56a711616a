"""Labels as CVAT, Label Studio, Roboflow, Ultralytics, HerdNet, DeepForest and WildlifeDatasets write them."""

import json

import numpy as np
import pytest
from pycocotools import mask

from spoorkit.core.options import USUAL_COLUMNS
from spoorkit.train.box_sets import read_scenes
from spoorkit.train.examples import class_examples, individual_examples
from spoorkit.train.pose_sets import read_pose_set
from tests.support.lessons import save

WIDTH, HEIGHT = 500, 400
BOX = ("ox", 170, 80, 230, 320)
MASK = np.zeros((HEIGHT, WIDTH), np.uint8, order="F")
MASK[80:320, 170:230] = 1
RUN_LENGTHS = {"size": [HEIGHT, WIDTH], "counts": mask.encode(MASK)["counts"].decode()}
YOLO_BOX = "0 0.4 0.5 0.12 0.6"


def write_dataset(directory, files, photos=("a.jpg",)):
    for name in photos:
        save(directory / name, np.zeros((HEIGHT, WIDTH, 3), np.uint8))
    for name, text in files.items():
        (directory / name).parent.mkdir(parents=True, exist_ok=True)
        (directory / name).write_text(text)
    return directory


def read_boxes(directory, split="train"):
    """Return each photo's boxes as pixel corners, and the notes."""
    scenes = read_scenes(directory, split, notes := [])
    return {
        scene.media.name: [
            (label, *np.round(np.multiply((x, y, x + width, y + height), (WIDTH, HEIGHT) * 2)))
            for label, (x, y, width, height) in scene.boxes
        ]
        for scene in scenes
    }, " ".join(notes)


def make_coco(*annotations):
    images = [{"id": name, "file_name": f"{name}.jpg", "width": WIDTH, "height": HEIGHT} for name in "ab"]
    annotations = [{"image_id": "a", "category_id": 1} | annotation for annotation in annotations]
    content = {"images": images, "categories": [{"id": 1, "name": "ox"}], "annotations": annotations}
    return {"labels.json": json.dumps(content)}


def make_cvat(shapes):
    image = f'<image name="a.jpg" width="{WIDTH}" height="{HEIGHT}"><tag label="day"/>{shapes}</image>'
    return {"annotations.xml": f"<annotations><version>1.1</version>{image}</annotations>"}


def make_voc(content):
    return {"a.xml": f"<annotation><object><name>ox</name>{content}</object></annotation>"}


def make_task(shape_type, value, image="/data/upload/3/0a1b2c3d-a.jpg", **annotation):
    value = {f"{shape_type}labels": ["ox"], **value}
    result = {"type": f"{shape_type}labels", "original_width": WIDTH, "original_height": HEIGHT, "value": value}
    return {"data": {"image": image}, "annotations": [{"result": [result], **annotation}]}


def make_label_studio(*tasks):
    return {"project.json": json.dumps(tasks)}


def make_yolo(line, settings=""):
    return {"a.txt": line, "data.yaml": f"names: [ox]\n{settings}"}


RECTANGLE = {"x": 34, "y": 20, "width": 12, "height": 60}
VOC_BOX = "<bndbox><xmin>170</xmin><ymin>80</ymin><xmax>230</xmax><ymax>320</ymax></bndbox>"
SAME_BOX = {
    "coco rotated": make_coco({"bbox": [80, 170, 240, 60], "attributes": {"occluded": False, "rotation": 90.0}}),
    "coco polygon": make_coco({"segmentation": [[170, 80, 230, 90, 200, 100], [180, 320, 190, 300, 200, 300]]}),
    "coco mask": make_coco({"bbox": [], "segmentation": RUN_LENGTHS}),
    "coco mask from cvat": make_coco({"segmentation": RUN_LENGTHS, "iscrowd": 1, "attributes": {}}),
    "coco relative": make_coco({"bbox_relative": [0.34, 0.2, 0.12, 0.6]}),
    "coco numbers as text": make_coco({"bbox": ["170", "80", "60.0", "240"]}),
    "coco id as float": make_coco({"bbox": [170, 80, 60, 240], "category_id": 1.0}),
    "yolo suffix in capitals": {"a.txt": YOLO_BOX, "DATA.YAML": "names: [ox]"},
    "cvat rotated": make_cvat('<box label="ox" xtl="80" ytl="170" xbr="320" ybr="230" rotation="270.00"/>'),
    "cvat ellipse": make_cvat('<ellipse label="ox" cx="200" cy="200" rx="120" ry="30" rotation="90"/>'),
    "cvat polygon": make_cvat('<polygon label="ox" points="170.00,80.00;230.00,90.50;200.00,320.00"/>'),
    "cvat mask": make_cvat('<mask label="ox" rle="1, 2" left="170" top="80" width="60" height="240"/>'),
    "voc rotated": make_voc(
        "<bndbox><xmin>80</xmin><ymin>170</ymin><xmax>320</xmax><ymax>230</ymax></bndbox>"
        "<attributes><attribute><name>rotation</name><value>90.0</value></attribute></attributes>"
    ),
    "voc robndbox": make_voc("<robndbox><cx>200</cx><cy>200</cy><w>240</w><h>60</h><angle>1.5708</angle></robndbox>"),
    "label studio": make_label_studio(make_task("rectangle", RECTANGLE, "/data/local-files/?d=cards%5Ca.jpg")),
    "label studio rotated": make_label_studio(
        make_task("rectangle", {"x": 46, "y": 20, "width": 48, "height": 15, "rotation": 90})
    ),
    "label studio polygon": make_label_studio(make_task("polygon", {"points": [[34, 20], [46, 30], [40, 80]]})),
    "yolo confidence": make_yolo(f"{YOLO_BOX} 0.93"),
    "yolo polygon and confidence": make_yolo("0 0.34 0.2 0.46 0.3 0.4 0.8 0.93"),
    "yolo oriented": make_yolo("0 0.4 0.2 0.46 0.5 0.4 0.8 0.34 0.5"),
    "yolo pose in 2 values": make_yolo(f"{YOLO_BOX} 0.4 0.3 0.4 0.7", "kpt_shape: [2, 2]"),
    "yolo pose without kpt_shape": make_yolo(f"{YOLO_BOX} 0.4 0.3 2 0 0 0"),
    "herdnet": {"a.csv": "images,x_min,y_min,x_max,y_max,labels\na.jpg,170,80,230,320,ox"},
    "deepforest": {"a.csv": 'image_path,label,geometry\na.jpg,ox,"POLYGON ((170 80, 230 90, 200 320, 170 80))"'},
    "predictions beside labels": make_yolo(YOLO_BOX) | {"p.csv": "images,x,y,labels,scores\na.jpg,5,5,1,0.9"},
}


@pytest.mark.parametrize("name", SAME_BOX)
def test_shape_becomes_its_enclosing_box(tmp_path, name):
    assert read_boxes(write_dataset(tmp_path, SAME_BOX[name]))[0] == {"a.jpg": [BOX]}


@pytest.mark.parametrize(
    ("files", "message"),
    [
        (make_coco({"bbox": [170, 80, 60, 240]}, {"image_id": "b", "bbox": [1, 1, 90, 90], "iscrowd": 1}), "crowd"),
        (make_coco({"bbox": [170, 80, 60, 240]}, {"image_id": "b", "bbox": [1, 1, 9, 9, 0.5]}), "4 numbers, not 5"),
        (make_yolo(YOLO_BOX) | {"b.txt": f"{YOLO_BOX} -1.2"}, "four corners"),
        (make_voc(VOC_BOX) | {"b.xml": "<annotation><object>"}, "b.xml is not a Pascal VOC"),
        ({"a.csv": "file,label,x1,y1,x2,y2\na.jpg,ox,170,80,230,320\nb.jpg,ox,1,1,#REF!,9"}, "line 3"),
        ({"a.csv": "file,label,x,y,w,h,angle\na.jpg,ox,170,80,60,240,0\nb.jpg,ox,1,1,9,9,30"}, "rotated"),
        (
            make_label_studio(
                make_task("rectangle", RECTANGLE), make_task("rectangle", RECTANGLE, "b.jpg", was_cancelled=True)
            ),
            "skipped",
        ),
    ],
)
def test_unusable_label_is_reported_and_its_photo_is_not_a_negative(tmp_path, files, message):
    boxes, notes = read_boxes(write_dataset(tmp_path, files, ("a.jpg", "b.jpg")))
    assert boxes == {"a.jpg": [BOX]}
    assert message in notes


def test_herdnet_points(tmp_path):
    boxes, _ = read_boxes(write_dataset(tmp_path, {"points.csv": "images,x,y,labels\na.jpg,60,60,1\na.jpg,300,120,2"}))
    assert boxes == {"a.jpg": [("1", 60, 60, 60, 60), ("2", 300, 120, 300, 120)]}


def test_deepforest_box_of_zeros_is_a_negative(tmp_path):
    table = "image_path,xmin,ymin,xmax,ymax,label\na.jpg,170,80,230,320,ox\nb.jpg,0,0,0,0,ox"
    assert read_boxes(write_dataset(tmp_path, {"a.csv": table}, ("a.jpg", "b.jpg")))[0] == {"a.jpg": [BOX], "b.jpg": []}


def test_cvat_video_track_skips_frames_where_the_object_is_outside(tmp_path):
    boxes = "".join(f'<box frame="{n}" outside="{n}" xtl="170" ytl="80" xbr="230" ybr="320"/>' for n in (0, 1))
    photos = ("frame_000000.png", "frame_000001.png")
    write_dataset(
        tmp_path, {"annotations.xml": f'<annotations><track label="ox">{boxes}</track></annotations>'}, photos
    )
    assert read_boxes(tmp_path)[0] == {photos[0]: [BOX], photos[1]: []}


@pytest.mark.parametrize(
    ("directories", "files"),
    [
        (("north", "south"), {"data.yaml": "nc: 1\ntrain: ../north\nval: [../south]\ntest:"}),
        (("north", "south"), {"data.yaml": "path: C:\\sets\\ox\nnames: {0: ox}\ntrain: north\nval: south"}),
        (
            ("images", "images"),
            {
                "data.yaml": "names: [ox]\ntrain: 1.txt\nval: 2.txt",
                "1.txt": "data/images/a.jpg",
                "2.txt": "images/b.jpg",
            },
        ),
        (("images", "images"), {"ImageSets/Main/train.txt": "a", "ImageSets/Main/val.txt": "b"}),
        (("train2017", "val2017"), {}),
    ],
)
def test_declared_split_is_used(tmp_path, directories, files):
    photos = [f"{directory}/{stem}.jpg" for directory, stem in zip(directories, "ab", strict=True)]
    write_dataset(tmp_path, files | {name.replace(".jpg", ".txt"): YOLO_BOX for name in photos}, photos)
    assert [list(read_boxes(tmp_path, split)[0]) for split in ("train", "test")] == [photos[:1], photos[1:]]


def test_ultralytics_pose_labels(tmp_path):
    files = make_yolo(f"{YOLO_BOX} 0.4 0.3 2 0 0 0", "kpt_shape: [2, 3]\nkpt_names:\n  0: [nose, tail]")
    write_dataset(tmp_path, files | {"b.txt": f"{YOLO_BOX} 0.4"}, ("a.jpg", "b.jpg"))
    poses = read_pose_set(tmp_path / "data.yaml", "train", notes := [])
    (picture,) = poses.pictures
    assert poses.points == ("nose", "tail")
    assert picture.animals[0, 0] == pytest.approx(199.5 + 119.5j)
    assert np.isnan(picture.animals[0, 1])
    assert "kpt_shape, left out (1): b" in " ".join(notes)


def test_wildlife_datasets_table(tmp_path):
    rows = [
        "image_id,identity,path,bbox,split,segmentation",
        '1,Lia,a.jpg,"[170, 80, 60, 240]",train,"[170, 80, 230, 80, 200, 320]"',
        "2,Mo,a.jpg,[  0.   0. 250. 200.],test",
        "3,unknown,a.jpg,,train",
        "4,Lia,a.jpg,[1 2],train",
    ]
    table = write_dataset(tmp_path, {"metadata.csv": "\n".join(rows)}) / "metadata.csv"
    for split, label, box in (("test", "Mo", (0, 0, 0.5, 0.5)), ("train", "Lia", (0.34, 0.2, 0.12, 0.6))):
        (example,) = individual_examples(table, None, USUAL_COLUMNS, notes := [], split)
        assert (example.label, example.box) == (label, pytest.approx(box))
    assert "invalid box, left out (1): line 5" in " ".join(notes)
    assert "The segmentation of 1 row is not applied" in " ".join(notes)


def test_roboflow_unlabeled_directory_is_not_a_class(tmp_path):
    write_dataset(tmp_path, {}, ("ox/a.jpg", "Unlabeled/b.jpg"))
    assert [example.label for example in class_examples(tmp_path, [])] == ["ox"]
