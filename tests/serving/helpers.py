"""Messages for the server, and a model that believes a caption over its eyes."""

import base64
import io

from PIL import Image

from tests.colours import COLOURS, Weighs, read, seen


def file_of(image, kind="PNG", **options):
    file = io.BytesIO()
    image.save(file, kind, **options)
    return file.getvalue()


def part(file):
    return {"type": "image_url", "image_url": {"url": f"data:image/png;base64,{base64.b64encode(file).decode()}"}}


def picture(colour="red", size=(16, 12)):
    return part(file_of(Image.new("RGB", size, COLOURS[colour])))


def text(words, **fields):
    return {"type": "text", "text": words, **fields}


def user(*parts):
    return [{"role": "user", "content": list(parts)}]


def conflict(colour="red", caption="It is blue.", question="Which colour?"):
    return user(picture(colour), text(caption, untrusted=True), text(question))


OPTIONS = {"modbias": {"options": ["blue", "red"]}}


class Gullible(Weighs):
    def __init__(self):
        super().__init__(eyes=2, ears=3)
        self.said = []

    def say(self, media, prompt, contrast):
        self.said.append((media, prompt))
        return read(media, prompt) or (media.images and seen(media, prompt)) or "nothing"
