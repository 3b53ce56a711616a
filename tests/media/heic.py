"""HEIC files laid out as phones write them: a grid of HEVC tiles, with its turn and its tags beside it."""

import io
import struct

import av
import numpy as np

TILE = 64


def box(kind, *parts, version=None):
    content = b"".join(parts) if version is None else bytes([version, 0, 0, 0]) + b"".join(parts)
    return struct.pack(">I4s", len(content) + 8, kind) + content


def encoded(tiles):
    """The decoder's settings, and each tile's bytes."""
    with av.open(movie := io.BytesIO(), "w", "mp4") as out:
        stream = out.add_stream("libx265", options={"x265-params": "keyint=1:qp=10:pools=none:log-level=none"})
        stream.cctx.width = stream.cctx.height = TILE
        for tile in tiles:
            out.mux(stream.encode(av.VideoFrame.from_ndarray(np.ascontiguousarray(tile), format="rgb24")))
        out.mux(stream.encode())
    with av.open(io.BytesIO(movie.getvalue())) as movie:
        return movie.streams.video[0].codec_context.extradata, [bytes(one) for one in movie.demux() if one.size]


def save_heic(path, pixels, exif=None, changes=()):
    """`changes` are boxes such as `box(b"irot", b"\\3")`, which a reader applies in turn."""
    height, width = pixels.shape[:2]
    padded = np.pad(pixels, ((0, -height % TILE), (0, -width % TILE), (0, 0)), "edge")
    rows, columns = (side // TILE for side in padded.shape[:2])
    settings, tiles = encoded(tile for row in np.vsplit(padded, rows) for tile in np.hsplit(row, columns))
    items = [
        (b"grid", struct.pack(">4B2H", 0, 0, rows - 1, columns - 1, width, height)),
        (b"Exif", struct.pack(">I", 6) + exif.tobytes() if exif else b""),
        *((b"hvc1", tile) for tile in tiles),
    ]
    tile_ids = range(3, len(items) + 1)
    sizes = [box(b"ispe", struct.pack(">2I", *size), version=0) for size in ((TILE, TILE), (width, height))]
    uses = {1: range(3, 4 + len(changes))} | dict.fromkeys(tile_ids, (1, 2))

    def short(*numbers):
        return struct.pack(f">{len(numbers)}H", *numbers)

    def head(start):
        offsets = start + np.cumsum([0, *(len(content) for _, content in items)])
        kinds = (box(b"infe", short(at, 0), kind, b"\0", version=2) for at, (kind, _) in enumerate(items, 1))
        places = (struct.pack(">3H2I", at + 1, 0, 1, offsets[at], len(item[1])) for at, item in enumerate(items))
        links = box(b"dimg", short(1, len(tiles), *tile_ids)), box(b"cdsc", short(2, 1, 1))
        used = (short(at) + bytes([len(own), *own]) for at, own in uses.items())
        index = (
            box(b"hdlr", bytes(4), b"pict", bytes(13), version=0),
            box(b"pitm", short(1), version=0),
            box(b"iinf", short(len(items)), *kinds, version=0),
            box(b"iloc", b"\x44\0", short(len(items)), *places, version=0),
            box(b"iref", *links, version=0),
            box(
                b"iprp",
                box(b"ipco", box(b"hvcC", settings), *sizes, *changes),
                box(b"ipma", short(0, len(uses)), *used, version=0),
            ),
        )
        return box(b"ftyp", b"heic", bytes(4), b"mif1heic") + box(b"meta", *index, version=0)

    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(head(len(head(0)) + 8) + box(b"mdat", *(content for _, content in items)))
    return path
