"""Whatever the damage, a reader gives a result or a message: never a traceback, a crash or a hang."""

import io
import json
import zipfile
import zlib
from contextlib import suppress

import numpy as np
import openpyxl
import pytest
import shapefile
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from PIL.ExifTags import GPS, IFD, Base

from spoorkit import SpoorkitError
from spoorkit.core.options import USUAL_COLUMNS, USUAL_WALK_COLUMNS
from spoorkit.formats import cells, device_messages
from spoorkit.formats.boxes.coco import read_coco
from spoorkit.formats.boxes.table import read_box_table
from spoorkit.formats.boxes.voc import read_voc
from spoorkit.formats.boxes.yolo import read_yolo
from spoorkit.formats.camtrap_dp import unzip_tables
from spoorkit.formats.device_config import read_config
from spoorkit.formats.envelope import MessageError, Seal, sender_of
from spoorkit.formats.field_sheet import read_field_sheet
from spoorkit.formats.keypoints.coco import read_coco_keypoints
from spoorkit.formats.keypoints.deeplabcut import read_collected_data
from spoorkit.formats.measurements import read_prints
from spoorkit.formats.poses import read_poses
from spoorkit.formats.tag_reads import read_tags
from spoorkit.formats.vectors import read_features
from spoorkit.formats.walk_table import read_walk_table
from spoorkit.formats.yolo_config import YoloConfig, find_yolo_config
from spoorkit.media.drone import MissingTagsError, read_viewpoint
from spoorkit.media.photo import read_photo
from spoorkit.media.video import sample_video
from tests.formats.test_vectors import KML
from tests.media.heic import save_heic
from tests.support.toy import save_video, scene

PIECES = [
    *(b"", b"\0", b"\xff\xff\xff\xff", b"\0\0\0\0", b"\x7f\xff", b",", b";", b'"', b"\n", b"-", b"0", b"9" * 30),
    *(b"1e999", b"nan", b"null", b"[]", b"{}", b"<a>", "²".encode(), "٣".encode()),
]
EDITS = st.lists(
    st.tuples(st.integers(0, 9999), st.integers(0, 4), st.sampled_from(PIECES) | st.binary(max_size=2), st.booleans()),
    min_size=1,
    max_size=3,
)
SHEET = "site,latitude,longitude,timezone,start,end\na,1°30'S,36.25,UTC+3,25/01/2026 14:30,2026-03-25\n"
DEEPLABCUT = "scorer,a,a,a\nindividuals,b,b,b\nbodyparts,nose,nose,nose\ncoords,x,y,likelihood\n{},1.5,2,0.9\n"
COCO = json.dumps(
    {
        "images": [{"id": 1, "file_name": "a.jpg", "width": 9, "height": 9}],
        "annotations": [{"image_id": 1, "category_id": 2, "bbox": [1, 2, 3, 4], "keypoints": [1, 2, 2, 3, 4, 2]}],
        "categories": [{"id": 2, "name": "dog", "keypoints": ["nose", "tail"], "skeleton": [[1, 2]]}],
    }
)
GEOJSON = json.dumps(
    {
        "type": "FeatureCollection",
        "crs": {"properties": {"name": "EPSG:4326"}},
        "features": [{"geometry": {"type": "Polygon", "coordinates": [[[1, 2], [3, 2], [3, 4], [1, 2]]]}}],
    }
)
VOC = "<annotation><size><width>9</width></size><object><bndbox>{}</bndbox></object></annotation>".format(
    "".join(f"<{edge}>1</{edge}>" for edge in ("xmin", "ymin", "xmax", "ymax"))
)
CVAT = '<annotations><image name="a" width="9" height="9"><polygon points="1,2;3,4"/></image></annotations>'
LABEL_STUDIO = json.dumps(
    [{"data": {"image": "a"}, "annotations": [{"result": [{"type": "keypoint", "value": {"x": 1, "y": 2}}]}]}]
)
STUDY = json.dumps({"data": [{"frame_index": 1, "skeleton": [{"pose": [1] * 50, "score": [1] * 25}]}]})
DEVICE = f'hub = "https://hub.example"\ndevice = "{"a" * 16}"\nsecret = "{"b" * 64}"\nhub_key = "{"c" * 64}"\n'


def damaged(content, edits):
    """Each edit puts a piece in the place of a few bytes, or over as many as it has."""
    for place, length, piece, keeps_size in edits:
        at = place * len(content) // 10_000
        content = content[:at] + piece + content[at + (len(piece) if keeps_size else length) :]
    return content


def workbook(path):
    book = openpyxl.Workbook()
    for line in SHEET.splitlines():
        book.active.append(line.split(","))
    book.save(packed := io.BytesIO())
    with zipfile.ZipFile(packed) as source, zipfile.ZipFile(path, "w") as plain:
        for name in ("[Content_Types].xml", "_rels/.rels", *filter(lambda name: "xl/" in name, source.namelist())):
            if "theme" not in name:
                plain.writestr(zipfile.ZipInfo(name), source.read(name))


def zipped(name, text):
    def write(path):
        with zipfile.ZipFile(path, "w") as archive:
            archive.writestr(zipfile.ZipInfo(name), text, zipfile.ZIP_DEFLATED)

    return write


def shapes(path):
    with shapefile.Writer(path) as file:
        file.field("name")
        file.poly([[[1, 2], [3, 4], [3, 2], [1, 2]]])
        file.record("a")


def tags():
    exif = Image.Exif()
    exif.update({Base.Make: "DJI", Base.Orientation: 6})
    exif.get_ifd(IFD.Exif).update({Base.MakerNote: b"\x01\xf1" + bytes(range(80)), Base.FocalLengthIn35mmFilm: 24})
    exif.get_ifd(IFD.GPSInfo).update(
        {GPS.GPSLatitudeRef: "S", GPS.GPSLatitude: (1, 30, 0), GPS.GPSLongitudeRef: "E", GPS.GPSLongitude: (36, 0, 0)}
    )
    return exif


def drone_photo(path):
    xmp = b'<x d:GimbalPitchDegree="-90" d:GimbalYawDegree="+4.5"><d:RelativeAltitude>40</d:RelativeAltitude></x>'
    Image.new("L", (8, 8)).save(path, exif=tags(), xmp=xmp, optimize=True)


def viewpoint(path):
    with suppress(MissingTagsError):
        return read_viewpoint(path, read_photo(str(path))[1])


READERS = {
    "sheet.csv": (SHEET, read_field_sheet),
    "sheet.xlsx": (workbook, read_field_sheet),
    "scores.csv": ("clip;cow;score\na;7;1,5\n", lambda path: read_walk_table(path, USUAL_WALK_COLUMNS, None, [])),
    "tags.csv": ("eid,date,time\n982 000123456789,2026-02-01,06:15:42\n", read_tags),
    "prints.csv": ("trail,foot,length\nt,LH,1.5\n", lambda path: read_prints(path, USUAL_COLUMNS, ["trail"], [])),
    "boxes.csv": ("file,xmin,ymin,xmax,ymax,width,height\na,1,2,3,4,9,9\n", lambda path: read_box_table(path, True)),
    "boxes.txt": ("0 0.5 0.5 0.1 0.1\n1 0 0 1 0 1 1\n", lambda path: read_yolo(path, YoloConfig(["a"]))),
    "names.yaml": ('names:\n  0: &a "\\u00e9"\n  1: *a\n', lambda path: find_yolo_config(path.parent).classes),
    "boxes.xml": (VOC, read_voc),
    "boxes.json": (COCO, read_coco),
    "tasks.json": (LABEL_STUDIO, read_coco),
    "cvat.xml": (CVAT, read_voc),
    "keypoints.json": (COCO, read_coco_keypoints),
    "labels.csv": (DEEPLABCUT.format("labeled-data/v/a.png"), read_collected_data),
    "stacked.csv": (DEEPLABCUT.format(0), read_poses),
    "flat.csv": ("track,frame,nose_x,nose_y\na,0,1,2\nb,0,1,2\n", read_poses),
    "study.json": (STUDY, read_poses),
    "fields.geojson": (GEOJSON, read_features),
    "fields.kml": (KML, read_features),
    "fields.kmz": (zipped("doc.kml", KML), read_features),
    "fields.shp": (shapes, read_features),
    "package.zip": (zipped("a/datapackage.json", "{}"), lambda path: unzip_tables(path, path.parent / "unpacked")),
    "device.toml": (DEVICE, lambda path: read_config(path).address),
    "drone.jpg": (drone_photo, viewpoint),
    "phone.heic": (
        lambda path: save_heic(path, np.zeros((70, 60, 3), np.uint8), tags()),
        lambda path: read_photo(str(path)),
    ),
    "clip.mp4": (lambda path: save_video(path, [scene()[:16, :16]] * 3), lambda path: list(sample_video(str(path), 1))),
}


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("name", READERS)
def test_damaged_files(tmp_path, name):
    (sample, read), path = READERS[name], tmp_path / name
    sample(path) if callable(sample) else path.write_text(sample, "utf-8")
    whole = path.read_bytes()
    assert read(path)

    @given(EDITS)
    def check(edits):
        path.write_bytes(damaged(whole, edits))
        with suppress(SpoorkitError):
            read(path)

    check()


@given(st.text("0123456789/-.:, TZ+apmFeb°'NSE", max_size=24))
def test_any_text_in_a_cell(text):
    for parse in (
        cells.parse_number,
        cells.parse_zone,
        lambda text: cells.parse_degrees(text, "NS", 90),
        lambda text: cells.parse_time(text, cells.date_order_in([text]), end_of_day=True),
    ):
        with suppress(ValueError):
            assert parse(text) is not None


@given(EDITS)
def test_a_damaged_envelope_never_opens(edits):
    seal = Seal("a" * 16, "b" * 64)
    request = seal.request(b"up")
    reply = seal.reply(request, b"down")
    if (bad := damaged(request, edits)) != request:
        with suppress(MessageError):
            assert len(sender_of(bad)) == 16
        with pytest.raises(MessageError):
            seal.open_request(bad)
    with suppress(MessageError):
        assert seal.open_reply(request, damaged(reply, edits)) == b"down"


@given(EDITS)
def test_a_damaged_message_is_refused_or_whole(edits):
    text = b'[{"sequence":1,"status":{"clock":5,"model":"a"},"chunks":[{"sha256":"%s","offset":0}]},2,1]' % (b"a" * 64)
    with suppress(MessageError):
        content = zlib.compress(damaged(text, edits), wbits=-15) + b"abc"
        request, attachments = device_messages.decode(content, device_messages.Request)
        assert b"".join(attachments) == b"abc"
        assert device_messages.decode(device_messages.encode(request), device_messages.Request)[0] == request
