"""modbias vqa ask."""

from modbias.data.media.decoding import UnreadableMedia, read_photo
from modbias.data.media.frames import MAX_SIDE
from modbias.utils.config import command
from modbias.utils.errors import InputError
from modbias.vqa.classifier import Answer, Classifier
from modbias.vqa.config import VqaAskOptions
from modbias.vqa.report.attention import with_attention


@command(VqaAskOptions)
def ask(options: VqaAskOptions) -> Answer:
    """Ask a trained model about a photo, and draw where it looked into the new file `attention`.

    For many questions, keep a `Classifier`.
    """
    drawing = options.attention
    if drawing and (
        drawing.exists() or drawing.suffix.lower() not in (".png", ".jpg", ".jpeg") or not drawing.parent.is_dir()
    ):
        raise InputError(f"--attention cannot be {drawing}. Name a new .png or .jpg file, in a folder that exists.")
    answer = Classifier(options.run, options.device).ask(options.photo, options.question, options.features)
    if drawing:
        try:
            picture = read_photo(options.photo, MAX_SIDE)
        except UnreadableMedia as error:
            raise InputError(f"Cannot read {error}. Give the photo, or leave --attention out.") from None
        with_attention(picture, answer.boxes, answer.attention).save(drawing)
    return answer
