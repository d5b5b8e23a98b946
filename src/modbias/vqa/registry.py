"""The backbones and methods by name, and which methods combine. Their code loads only when it is used."""

from pkgutil import resolve_name
from typing import Any, NamedTuple

from modbias.utils.errors import InputError

BACKBONES = {
    "updn": "updn:UpDn",
    "san": "san:San",
    "smrl": "smrl:Smrl",
    "ban": "ban:Ban",
    "lxmert": "lxmert:Lxmert",
}


class MethodSpec(NamedTuple):
    target: str  # module:class, under methods/
    sets: tuple[str, ...] = ()  # two methods cannot set the same part of training
    built_on: str | None = None  # joins in unless another method sets the loss
    needs_hints: bool = False


# A loss over a softmax has no use for GGE's pseudo-labels, so it sets the targets too.
# Methods apply in this order, those that set the loss first.
METHODS = {
    "plain": MethodSpec("base:Method", ("loss",)),
    "rubi": MethodSpec("rubi:Rubi", ("loss", "targets")),
    "lm": MethodSpec("mixin:LearnedMixin", ("loss",)),
    "lmh": MethodSpec("mixin:LearnedMixinEntropy", ("loss",)),
    "cf-vqa": MethodSpec("cf_vqa:CounterfactualVqa", ("loss", "targets")),
    "adavqa": MethodSpec("adavqa:AdaVqa", ("loss", "targets")),
    "gge": MethodSpec("gge:GgeTogether", ("targets",)),
    "gge-iter": MethodSpec("gge:GgeIterative", ("targets",)),
    "advreg": MethodSpec("advreg:AdvReg"),
    "ssl": MethodSpec("ssl:Ssl", ("shuffled pictures",)),
    "d-vqa": MethodSpec("d_vqa:DVqa", ("shuffled pictures",)),
    "css": MethodSpec("css:Css", built_on="lmh", needs_hints=True),
    "hint": MethodSpec("hint:Hint", needs_hints=True),
    "scr": MethodSpec("scr:Scr", needs_hints=True),
    "cod": MethodSpec("cod:Cod", ("fusion",)),
    "cod-no-detector": MethodSpec("cod:WithoutDetector", ("fusion",)),
    "cod-language": MethodSpec("cod:ScarceFusion", ("fusion",)),
    "cod-vision": MethodSpec("cod:ScarceVision", ("fusion",)),
    "cod-released": MethodSpec("cod_released:CodReleased", ("fusion", "targets"), built_on="lmh"),
    "balgrad": MethodSpec("balgrad:BalGrad"),  # last, since it weighs the gradient of all the others
}


def method_names(method: str) -> list[str]:
    """List the methods in `a+b`, in the order that they apply."""
    given = [name.strip().lower() for name in method.split("+")]
    if unknown := [name for name in given if name not in METHODS]:
        raise InputError(f"--method cannot be {unknown[0]!r:.60}. Choose from {', '.join(METHODS)}, joined by +.")
    names, setters = [name for name in METHODS if name in given], dict[str, str]()
    for name in names:
        for part in METHODS[name].sets:
            if (other := setters.setdefault(part, name)) != name:
                raise InputError(f"{other} and {name} do not combine, since each sets the {part}. Choose one.")
    return names


def implied_base(method: str) -> list[str]:
    """List the methods that join in unasked, as lmh does with css."""
    entries = [METHODS[name] for name in method_names(method)]
    if any("loss" in entry.sets for entry in entries):
        return []
    return list({entry.built_on for entry in entries if entry.built_on})


def method_classes(method: str) -> list[Any]:
    names = implied_base(method) + method_names(method)
    return [resolve_name(f"modbias.vqa.methods.{METHODS[name].target}") for name in names]


def backbone_class(name: str) -> Any:
    return resolve_name(f"modbias.vqa.backbones.{BACKBONES[name]}")
