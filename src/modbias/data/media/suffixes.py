"""The endings by which media is recognised among other files. A manifest's paths may have any."""

from PIL import Image

PICTURES = {suffix for suffix, kind in Image.registered_extensions().items() if kind in Image.OPEN} | {".heic", ".heif"}
VIDEOS = {".3g2", ".3gp", ".asf", ".avi", ".dv", ".flv", ".h264", ".hevc", ".m2ts", ".m4v", ".mjpeg", ".mkv", ".mov"}
VIDEOS |= {".mp4", ".mpeg", ".mpg", ".mts", ".mxf", ".ogv", ".ts", ".vob", ".webm", ".wmv", ".y4m"}
