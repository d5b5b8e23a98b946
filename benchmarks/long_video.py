"""Time the sampling of eight frames from a minute and from an hour of video, beside decoding every frame.

Then time short HD and 4K clips, in the ordinary range and in HDR.

python benchmarks/long_video.py
"""

import tempfile
import time
from pathlib import Path
from statistics import mean

import av
import numpy as np
from av.video.reformatter import ColorTrc
from measuring import in_fresh_process, peak_bytes

from modbias.data.media.frames import MediaLoader

RATE, SCENE_SECONDS, CLIPS = 25, 10, 5


def write_scene(path: Path, height: int = 720, frames: int = RATE * SCENE_SECONDS, is_hdr: bool = False) -> None:
    blocks = np.random.default_rng(0).integers(0, 256, (45, 80, 3), dtype=np.uint8)
    noise = blocks.repeat(height // 45, 0).repeat(height // 45, 1)
    with av.open(path, "w") as container:
        options = {"preset": "veryfast", "bf": "0"}
        stream = container.add_stream("libx264", RATE, options, width=noise.shape[1], height=height)
        if is_hdr:
            stream.pix_fmt, stream.codec_context.color_trc = "yuv420p10le", ColorTrc.ARIB_STD_B67
        for n in range(frames):
            container.mux(stream.encode(av.VideoFrame.from_ndarray(np.roll(noise, 3 * n, axis=1))))
        container.mux(stream.encode())


def repeat(scene: Path, path: Path, times: int) -> None:
    with av.open(path, "w") as container, av.open(scene) as template:
        stream = container.add_stream_from_template(template.streams.video[0])
        for turn in range(times):
            with av.open(scene) as source:
                for packet in filter(lambda packet: packet.size, source.demux()):
                    packet.pts = packet.dts = packet.pts + round(turn * SCENE_SECONDS / packet.time_base)
                    packet.stream = stream
                    container.mux(packet)


def sample(path: Path) -> tuple[float, float]:
    started = time.perf_counter()
    assert len(MediaLoader(8, "frames").load(path).images) == 8
    return time.perf_counter() - started, peak_bytes()


def sample_many(path: Path) -> float:
    """Return the mean time of a clip in a run, which shares the start of HDR's table."""
    return mean(sample(path)[0] for _ in range(CLIPS))


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        scene, video = Path(folder, "scene.mp4"), Path(folder, "video.mp4")
        in_fresh_process(write_scene, scene)
        started = time.perf_counter()
        with av.open(scene) as container:
            sum(1 for _ in container.decode())
        per_second = (time.perf_counter() - started) / SCENE_SECONDS
        for seconds in (60, 3600):
            in_fresh_process(repeat, scene, video, seconds // SCENE_SECONDS)
            spent, peak = in_fresh_process(sample, video)
            print(
                f"{seconds} s of 720p, {video.stat().st_size / 1e6:.0f} MB: {spent:.1f} s and {peak / 1e6:.0f} MB, "
                f"{per_second * seconds / spent:.0f} times as fast as decoding it all"
            )
        for height in (1080, 2160):
            times = []
            for is_hdr in (False, True):
                in_fresh_process(write_scene, scene, height, RATE, is_hdr)
                times.append(in_fresh_process(sample_many, scene))
            print(f"1 s of {height}p: {times[0]:.2f} s, and in 10-bit HDR {times[1] / times[0]:.1f} times as long")


if __name__ == "__main__":
    main()
