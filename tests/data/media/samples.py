"""Writing small videos and pictures, and reading their frames back."""

from fractions import Fraction

import av
import numpy as np
from PIL import Image

from modbias.data.media.frames import MediaLoader

STEP = 4  # frame n of a test video has the grey level n * STEP


def write_video(
    path, count=60, times=None, codec="libx264", rotation=0, mirror=False, container_options=None, **options
):
    with av.open(path, "w", options=container_options or {}) as container:
        stream = container.add_stream(codec, rate=25, options={"g": "12", "bf": "2"} | options)
        stream.width, stream.height = 64, 48
        if rotation or mirror:
            stream.set_display_rotation(rotation, hflip=mirror)
        for n in range(count):
            pixels = np.full((48, 64, 3), n * STEP, np.uint8)
            pixels[:16, :16] = (255, 0, 0)
            frame = av.VideoFrame.from_ndarray(pixels)
            frame.pts, frame.time_base = times[n] if times else n, Fraction(1, 25)
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
    return path


def read_frames(path, count, max_side):
    return MediaLoader(count, "frames", max_side).load(path).images


def numbers(frames):
    return [round(frame.getpixel((40, 36))[1] / STEP) for frame in frames]


def write_flat_video(path, planes, pixel_format, codec, **tags):
    with av.open(path, "w") as container:
        stream = container.add_stream(codec, rate=25)
        stream.width, stream.height, stream.pix_fmt = 64, 48, pixel_format
        for name, value in tags.items():
            setattr(stream.codec_context, name, value)
        for _ in range(3):
            frame = av.VideoFrame(64, 48, pixel_format)
            kind = np.uint16 if "10" in pixel_format else np.uint8
            for plane, level in zip(frame.planes, planes, strict=True):
                plane.update(np.full(plane.buffer_size // kind().itemsize, level, kind))
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
    return path


def write_noise(path):
    Image.effect_noise((64, 64), 50).save(path)
    return path
