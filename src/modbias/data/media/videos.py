"""Videos, as a player shows them."""

import io
import math
from bisect import bisect_left, bisect_right
from collections import deque
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, cast

import av
import numpy as np
from PIL import Image, ImageOps

from modbias.data.media.hdr import tone_map
from modbias.data.media.images import Clip, Span, as_rgb, part_of, sample_indices

RAW_STREAM_RATE = 25
ALPHA_DECODERS = {"vp8": "libvpx", "vp9": "libvpx-vp9"}  # FFmpeg's own drop WebM's transparency
EXACT_TIMES = {"mov,mp4,m4a,3gp,3g2,mj2", "matroska,webm"}  # containers that store when each frame is shown
SHORT_FILE = 2**22  # bytes
SMALL_FRAME = 2**19  # pixels
CUT_OFF = "the video is damaged or cut off"

Packets = Iterator["av.Packet[av.VideoStream]"]

SYNC = 0x47  # the first byte of every packet of a transport stream
PACKET = 188
SPACINGS = {188: 188, 192: 188, 204: 204}  # from one sync byte to the next, and from the last one to the end
RUN = 8  # as many sync bytes in step are no accident


def video_clip(source: Path | bytes, count: int, span: Span, cleanup: ExitStack) -> Clip:
    container, stream = cleanup.enter_context(_open_video(source))
    # Opening decodes a frame, which is a tenth of the work on a short clip. So its packets are kept, and used twice.
    is_short = container.format.name in EXACT_TIMES and 0 < (container.size or 0) <= SHORT_FILE
    kept = list(container.demux()) if is_short else []
    timeline = _timeline(container, stream, kept or container.demux())
    if timeline.container == "mpegts" and (_ends_inside_a_packet(source) or _ends_inside_a_frame(source, timeline)):
        raise ValueError(CUT_OFF)
    first, last = part_of(timeline.seconds, span)
    indices = sample_indices(timeline.starts, timeline.end, count, (first, last))
    if not kept:
        container, stream = cleanup.enter_context(_open_video(source))
    packets = cast(Packets, (each for each in kept if each.stream is stream)) if kept else container.demux(stream)
    seconds = (last - first) * timeline.seconds if len(timeline.starts) > 1 else 0.0
    return _frames(stream, packets, timeline, indices), seconds


def stated_length(source: Path | bytes) -> tuple[float, float]:
    with _open_video(source) as (container, stream):
        return (container.duration or 0) / av.time_base, float(stream.guessed_rate or RAW_STREAM_RATE)


@dataclass(frozen=True)
class _Timeline:
    container: str
    starts: list[int]
    end: int
    stored_last: int  # the start of the frame that ends the file, which need not be the last on show
    keyframes: list[int]
    seconds: float
    stamped: bool  # a raw stream has no times, so its frames are counted instead


@contextmanager
def _open_video(source: Path | bytes) -> Iterator[tuple[av.container.InputContainer, av.VideoStream]]:
    """Open the first video stream that is not a song's cover art, or the "video" that FFmpeg draws of a text file."""
    file = io.BytesIO(source) if isinstance(source, bytes) else str(source)
    # A playlist must not send the decoder to the network, nor one given as bytes to this machine's files.
    options = {"protocol_whitelist": "none" if isinstance(source, bytes) else "file", "fflags": "+genpts"}
    with av.open(file, "r", options=options) as container:
        cover = av.stream.Disposition.attached_pic
        streams = [each for each in container.streams.video if not each.disposition & cover and each.name != "ansi"]
        if not streams:
            raise ValueError("the file has no picture")
        yield container, streams[0]


def _timeline(container: av.container.InputContainer, stream: av.VideoStream, packets: Iterable[Any]) -> _Timeline:
    """Read the frames' times from the packets, without decoding: a header's count can be wrong or absent."""
    stamps: list[int | None] = []
    keyframes: list[int] = []
    end, seconds = 0, 0.0
    for packet in packets:
        stop = (packet.pts or 0) + (packet.duration or 1)
        seconds = max(seconds, stop * float(packet.time_base or 0))
        if packet.stream is not stream or not packet.size:
            continue
        if packet.is_corrupt:
            raise ValueError(CUT_OFF)
        if packet.is_keyframe and packet.pts is not None:
            keyframes.append(packet.pts)
        if not packet.is_discard:
            stamps.append(packet.pts)
            end = max(end, stop)
    kind, promised = container.format.name, (container.duration or 0) / av.time_base
    tick, rate = float(stream.time_base or 0), float(stream.guessed_rate or RAW_STREAM_RATE)
    if not stamps:
        raise ValueError("the video has no frames")
    starts = sorted(stamp for stamp in stamps if stamp is not None)
    if len(starts) < len(stamps):
        return _Timeline(kind, list(range(len(stamps))), len(stamps), 0, [], len(stamps) / rate, stamped=False)
    if seconds < 0.9 * promised - 0.5:
        raise ValueError(f"the video is cut off after {seconds:.1f} of {promised:.1f} seconds")
    return _Timeline(kind, starts, end, stamps[-1] or 0, sorted(keyframes), (end - starts[0]) * tick, stamped=True)


def _ends_inside_a_frame(source: Path | bytes, timeline: _Timeline) -> bool:
    """Whether the decoder has to patch up the frame that was stored last."""
    patched, last = set(), None
    with _open_video(source) as (container, stream):
        for packet in _packets_for(container.demux(stream), deque([timeline.stored_last]), timeline.keyframes):
            last = packet.pts if packet.size else last
            try:
                patched |= {frame.pts for frame in stream.decode(packet) if frame.is_corrupt}
            except av.InvalidDataError:
                patched.add(last)
    return last in patched


def _frames(stream: av.VideoStream, packets: Packets, timeline: _Timeline, indices: list[int]) -> Iterator[Image.Image]:
    wanted = deque(timeline.starts[index] for index in indices)
    decoder = _decoder(stream)
    decoder.thread_count = _threads(stream.codec_context)
    packets = _packets_for(packets, wanted, timeline.keyframes)
    if stream.name == "h264" and timeline.stamped and timeline.container in EXACT_TIMES:
        packets = _skipping_unseen(packets, decoder, wanted, timeline.starts)
    for position, frame in enumerate(frame for packet in packets for frame in decoder.decode(packet)):
        stamp = frame.pts if timeline.stamped and frame.pts is not None else position
        while wanted and stamp >= wanted[0]:
            wanted.popleft()
            yield _as_shown(frame, stream)
        if not wanted:
            return
    raise ValueError(CUT_OFF)


def _packets_for(packets: Packets, wanted: deque[int], keyframes: list[int]) -> Packets:
    """Skip to the last keyframe before the next wanted frame, so that a long video is not decoded whole."""
    reached = None
    for packet in packets:
        if packet.is_keyframe and packet.pts is not None:
            reached = packet.pts
        before = bisect_right(keyframes, wanted[0])
        if not before or not packet.size or (reached is not None and reached >= keyframes[before - 1]):
            yield packet


def _skipping_unseen(packets: Packets, decoder: av.VideoCodecContext, wanted: deque[int], starts: list[int]) -> Packets:
    """Have the decoder pass over frames that are not wanted and that no other is built from.

    The one before a wanted frame is kept, since it may be its other field.
    """
    for packet in packets:
        is_unseen = packet.pts is not None and packet.pts < starts[max(0, bisect_left(starts, wanted[0]) - 1)]
        decoder.skip_frame = "NONREF" if is_unseen else "DEFAULT"
        yield packet


def _decoder(stream: av.VideoStream) -> av.VideoCodecContext:
    tags = {name.lower(): value for name, value in stream.metadata.items()}
    if tags.get("alpha_mode") == "1" and stream.name in ALPHA_DECODERS:
        return cast(av.VideoCodecContext, av.CodecContext.create(ALPHA_DECODERS[stream.name], "r"))
    return stream.codec_context


def _threads(video: av.VideoCodecContext | av.VideoFrame) -> int:
    """A small frame is done before threads have started. 0 leaves their number to FFmpeg."""
    return 1 if video.width * video.height < SMALL_FRAME else 0


def _as_shown(frame: av.VideoFrame, stream: av.VideoStream) -> Image.Image:
    """Apply the colour space, pixel shape, mirroring and rotation that a player would."""
    image = Image.fromarray(frame.to_ndarray(format="rgba", threads=_threads(frame)))
    if not (frame.format.has_palette or any(component.is_alpha for component in frame.format.components)):
        image = image.convert("RGB")  # laying an opaque frame on white would change nothing
    image = as_rgb(tone_map(image, frame.color_trc, frame.color_primaries))
    if (width := max(1, round(image.width * (stream.sample_aspect_ratio or 1)))) != image.width:
        image = image.resize((width, image.height))
    if (matrix := frame.side_data.get("DISPLAYMATRIX")) is None:
        return image
    a, b, _, c, d = np.frombuffer(bytes(matrix), np.int32)[:5].tolist()
    if a * d < b * c:
        image, a, b = ImageOps.mirror(image), -a, -b
    return image.rotate(-round(math.degrees(math.atan2(b, a))), expand=True)


def _ends_inside_a_packet(source: Path | bytes) -> bool:
    """Whether a transport stream was cut. Bytes that follow the last packet, such as padding, are no cut."""
    with io.BytesIO(source) if isinstance(source, bytes) else source.open("rb") as file:
        file.seek(max(0, file.seek(0, io.SEEK_END) - RUN * max(SPACINGS)))
        backwards = file.read()[::-1]

    def in_step(spacing: int, last: int) -> bool:
        return set(backwards[last - 1 :: spacing]) == {SYNC}

    is_whole = any(in_step(spacing, last) for spacing, last in SPACINGS.items())
    return not is_whole and any(in_step(spacing, last) for spacing in SPACINGS for last in range(1, PACKET))
