"""MPEG-TS states no length, so a cut shows only in how the file ends."""

import io
from pathlib import Path

SYNC = 0x47  # the first byte of every packet
PACKET = 188
SPACINGS = {188: 188, 192: 188, 204: 204}  # from one sync byte to the next, and from the last one to the end
RUN = 8  # as many sync bytes in step are no accident


def ends_inside_a_packet(source: Path | bytes) -> bool:
    """Bytes that follow the last packet, such as padding, are no cut."""
    with io.BytesIO(source) if isinstance(source, bytes) else source.open("rb") as file:
        file.seek(max(0, file.seek(0, io.SEEK_END) - RUN * max(SPACINGS)))
        backwards = file.read()[::-1]

    def in_step(spacing: int, last: int) -> bool:
        return set(backwards[last - 1 :: spacing]) == {SYNC}

    is_whole = any(in_step(spacing, last) for spacing, last in SPACINGS.items())
    return not is_whole and any(in_step(spacing, last) for spacing in SPACINGS for last in range(1, PACKET))
