import pytest

from modbias import InputError
from modbias.vqa.registry import method_classes, method_names


def test_methods_have_one_spelling_and_bring_their_base():
    assert method_names("CoD + gge+lmh") == ["lmh", "gge", "cod"]
    kinds = {method: [kind.__name__ for kind in method_classes(method)] for method in ("css", "plain+css")}
    assert kinds == {"css": ["LearnedMixinEntropy", "Css"], "plain+css": ["Method", "Css"]}


@pytest.mark.parametrize("method", ["lm+lmh", "rubi+gge", "gge+cod-released", "ssl+d-vqa", "cod+cod-vision"])
def test_methods_that_set_the_same_part_do_not_combine(method):
    with pytest.raises(InputError, match="do not combine"):
        method_names(method)
