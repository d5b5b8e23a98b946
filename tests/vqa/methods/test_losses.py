"""Each loss against its formula, worked out one number at a time, and where its gradients stop."""

from itertools import product
from math import exp, log

import numpy as np
import pytest
import torch

from modbias.vqa.methods.css import critical_parts
from tests.vqa.made_up import batch, network

INPUTS, LABELS = batch()
VOTES, PRIOR, HINTS = (each.double().numpy() for each in (LABELS.votes, LABELS.prior, LABELS.hints))
Y = np.minimum(1, 0.3 * VOTES)
SHARES = VOTES / 10
REGIONS = [range(count) for count in INPUTS.region_mask.sum(1).tolist()]
MEAN_REGION = torch.stack([INPUTS.features[n, list(seen)].mean(0) for n, seen in enumerate(REGIONS)])


def sigmoid(x):
    return 1 / (1 + np.exp(-x))


def softmax(z):
    return np.exp(z) / np.exp(z).sum(-1, keepdims=True)


def bce_rows(z, y):
    return -(y * np.log(sigmoid(z)) + (1 - y) * np.log(1 - sigmoid(z))).sum(1)


def bce(z, y):
    return bce_rows(z, y).mean()


def ce(z, y):
    return -(y * np.log(softmax(z))).sum(1).mean()


def g(r):
    return 2 * Y * sigmoid(-2 * Y * r)


def cosine(a, b):
    return (a * b).sum(-1) / np.maximum(np.linalg.norm(a, axis=-1) * np.linalg.norm(b, axis=-1), 1e-8)


def at(layer, *given):
    """A layer's output, as plain numbers."""
    return layer(*(torch.as_tensor(each, dtype=torch.float32) for each in given)).detach().double().numpy()


class Case:
    def __init__(self, method, seed=0):
        self.net = network(method, seed=seed)
        self.model, self.method = self.net.model, self.net.methods[-1]
        encoded, logits = self.model(INPUTS)
        outputs = encoded.question, encoded.vision, encoded.joint, logits
        self.q, self.v, self.j, self.z = (each.detach().double().numpy() for each in outputs)

    def losses(self, done=0.9):
        return [loss.item() for loss in self.net.losses(INPUTS, LABELS, done)]

    def context(self, done=0.9):
        return self.net.context(INPUTS, LABELS, done)

    def reached(self, loss):
        """The parts of the network that a loss trains."""
        names, weights = zip(*self.net.named_parameters(), strict=True)
        gradients = torch.autograd.grad(loss, weights, allow_unused=True, retain_graph=True)
        moved = [
            name.split(".") for name, each in zip(names, gradients, strict=True) if each is not None and each.any()
        ]
        return {
            name[2] if name[0] == "branches" else "backbone" if name[1] == "backbone" else "classifier"
            for name in moved
        }

    def mixin(self, z, target, weight=0.36):
        s, gate = sigmoid(-1), np.log1p(np.exp(at(self.net.methods[0].gate, self.j)))
        d = gate * np.log((PRIOR + s) / (1 - PRIOR + s))
        entropy = np.mean([-p * log(p) - (1 - p) * log(1 - p) for p in sigmoid(d).flat])
        return bce(z + d, target) + weight * entropy

    def branch(self, branch, modality):
        return (scores := at(branch.scores, modality)), at(branch.logits, scores)

    def still_answered(self, *swapped):
        inputs = INPUTS._replace(**{name: getattr(INPUTS, name)[[7, *range(7)]] for name in swapped})
        chances = softmax(self.model(inputs)[1].detach().numpy())
        return np.mean([chances[n, VOTES[n].argmax()] for n in range(7)])

    def importance(self):
        """Questions × regions × answers: the slope of a logit as all of a region's features rise."""

        def logits(rise):
            return self.model(INPUTS._replace(features=INPUTS.features + rise[..., None]))[1].sum(0)

        return torch.func.jacfwd(logits)(torch.zeros(8, 12)).permute(1, 2, 0).detach().double().numpy()


def close(*values):
    return pytest.approx(list(values), rel=1e-5)


def test_plain_by_hand():
    context = Case("plain").context()
    assert sorted(set(context.target.flatten().tolist())) == pytest.approx([0, 0.6, 1])
    context.views, context.target = [torch.tensor([[0, log(3)], [0, 0]])], torch.tensor([[1, 0.6], [0, 0]])
    assert context.loss().item() == pytest.approx((3 * log(2) - 0.6 * log(0.75) - 0.4 * log(0.25)) / 2)


@pytest.mark.parametrize(("method", "weight"), [("lm", 0), ("lmh", 0.36)])
def test_learned_mixin(method, weight):
    case = Case(method)
    assert case.losses() == close(case.mixin(case.z, Y, weight))
    context = case.context()
    assert case.reached(context.criterion(context.logits.detach(), context.target)) == {"gate", "smoothing", "backbone"}


def test_rubi():
    case = Case("rubi")
    h, guess = case.branch(case.method.question, case.q)
    assert case.losses() == close(ce(case.z * sigmoid(h), SHARES) + ce(guess, SHARES))
    context = case.context()
    assert case.reached(context.penalties[0]) == {"question"}
    assert case.reached(context.criterion(context.logits.detach(), context.target)) == {"question"}


def test_gge_together():
    case = Case("gge")
    _, guess = case.branch(case.method.question, case.q)
    assert case.losses() == close(bce(guess, g(PRIOR)) + bce(case.z, g(PRIOR + sigmoid(guess))))
    context = case.context()
    assert case.reached(context.penalties[0]) == case.reached(context.target.sum()) == {"question"}


def test_gge_iterative_updates_its_branch_first():
    case = Case("gge-iter")
    losses = case.net.losses(INPUTS, LABELS, 0)
    first = next(losses)
    assert [first.item()] == close(bce(case.branch(case.method.question, case.q)[1], g(PRIOR)))
    assert case.reached(first) == {"question"}
    case.method.question.scores[-1].bias.data += 1
    h, guess = case.branch(case.method.question, case.q)
    assert [each.item() for each in losses] == close(bce(guess, g(PRIOR)) + bce(case.z, g(PRIOR + sigmoid(h))))


def test_cf_vqa():
    case = Case("cf-vqa")
    case.method.absent.data += 0.3
    (hq, zq), (hv, zv) = case.branch(case.method.question, case.q), case.branch(case.method.vision, MEAN_REGION)
    factual, counterfactual = np.log(sigmoid(case.z + hq + hv)), np.log(sigmoid(hq + 0.6))
    assert case.losses() == close(sum(ce(z, SHARES) for z in (factual, zq, zv)) + ce(counterfactual, softmax(factual)))
    assert [case.reached(each) for each in case.context().penalties] == [{"question"}, {"vision"}, {"absent"}]
    np.testing.assert_allclose(case.net(INPUTS)[0].detach(), factual - counterfactual, atol=1e-5)


def test_adavqa():
    case = Case("adavqa")
    cosines = cosine(at(case.model.hidden, case.j)[:, None], case.model.output.weight.detach().numpy())
    shares = [[n * (n >= 50) / sum(m for m in row if m >= 50) for n in row] for row in LABELS.type_votes.tolist()]
    assert case.losses() == close(ce(32 * (cosines - (1 - np.array(shares))), Y))
    np.testing.assert_allclose(case.net(INPUTS)[0].detach(), cosines, atol=1e-5)


def test_adavqa_has_no_margins_where_a_type_has_many_answers():
    net, (inputs, labels) = network("adavqa", answers=40), batch(answers=40)
    losses = [
        next(net.losses(inputs, labels._replace(type_votes=votes), 0))
        for votes in (labels.type_votes + 50, 0 * labels.votes)
    ]
    assert losses[0] == losses[1]


def test_advreg_reverses_the_gradient():
    case = Case("advreg")
    guess = at(case.method.adversary, case.q)
    gain = ce(guess, softmax(guess)) - ce(case.z, softmax(case.z))
    assert case.losses() == close(bce(case.z, Y) + ce(guess, SHARES) - 0.05 * gain)

    context, question = case.context(), torch.tensor(case.q, dtype=torch.float32, requires_grad=True)
    context.encoded, context.penalties = context.encoded._replace(question=question), []
    case.method.modify_loss(context)
    honest = torch.nn.functional.cross_entropy(case.method.adversary(question), LABELS.shares)
    ours, theirs = (torch.autograd.grad(loss, question)[0] for loss in (context.penalties[0], honest))
    torch.testing.assert_close(ours / -0.005, theirs, atol=1e-7, rtol=1e-3)


def test_balgrad_projects_the_tasks_gradient_only_where_it_opposes_the_balance():
    opposed = set()
    for seed in range(8):
        case = Case("balgrad", seed)
        case.method.lessons.fill_(seed)
        encoded, logits = case.model(INPUTS)
        read, seen = case.method.question(encoded.question).softmax(1), case.method.vision(encoded.vision).softmax(1)
        own = [-(LABELS.shares * p.log()).sum(1).mean() for p in (read, seen)]
        pulls = [(p * (p / q.detach()).log()).sum(1).mean() for p, q in ((read, seen), (seen, read))]
        balance = (1 + sigmoid(seed)) / 2 * sum(loss.item() * pull for loss, pull in zip(own, pulls, strict=True))
        task = torch.nn.functional.binary_cross_entropy_with_logits(logits, LABELS.target, reduction="sum") / 8
        weights = list(case.net.parameters())
        g, g_kl, g_own, found = (
            torch.nn.utils.parameters_to_vector(
                each.contiguous()
                for each in torch.autograd.grad(loss, weights, retain_graph=True, materialize_grads=True)
            )
            for loss in (task, balance / sum(own).item(), sum(own), case.context().loss())
        )
        opposed.add(bool(g @ g_kl < 0))
        projected = g - min(0, g @ g_kl) / (g_kl @ g_kl) * g_kl
        torch.testing.assert_close(found, projected + g_kl + g_own, atol=1e-6, rtol=1e-4)
        assert case.method.lessons == seed + 1
    assert opposed == {True, False}


def test_ssl_starts_late_and_weighs_less_beside_a_softmax():
    case = Case("ssl")
    assert case.losses(0.29) == close(bce(case.z, Y))
    assert case.losses(0.3) == close(bce(case.z, Y) + 3 * case.still_answered("features", "boxes", "region_mask"))
    case = Case("rubi+ssl")
    assert [case.context().penalties[-1].item()] == close(1.2 * case.still_answered("features", "boxes", "region_mask"))


def test_d_vqa():
    case = Case("d-vqa")
    method = case.method
    method.mixture.data[0] = log(3)
    eq, ev = at(method.question.encoder, case.q), at(method.vision.encoder, case.v)
    n = 0.75 * sigmoid(at(method.question.gate, eq)) * eq + 0.25 * sigmoid(at(method.vision.gate, ev)) * ev
    p = at(method.cleaner, case.j - n)
    early = sum(
        bce(z, Y) for z in (case.z, at(method.question.head, eq), at(method.vision.head, ev), at(method.head, p))
    )
    early += np.mean([log(1 + exp(gap)) for gap in cosine(case.j, n) - cosine(case.j, p)])
    late = 3 * (
        case.still_answered("features", "boxes", "region_mask") + 0.7 * case.still_answered("tokens", "attention_mask")
    )
    assert case.losses(0.47) + case.losses(0.48) == close(early, early + late)
    assert ["backbone" in case.reached(each) for each in case.context().penalties] == [False, False, False, True, True]


def test_hint():
    case = Case("hint")
    matters = (case.importance() * (VOTES > 0)[:, None]).sum(2)
    hinges = [
        sum(max(0, matters[n, b] - matters[n, a]) for a, b in product(seen, seen) if HINTS[n, a] > HINTS[n, b])
        / len(seen)
        for n, seen in enumerate(REGIONS)
    ]
    assert case.losses(0.7) == close(bce(case.z, Y))
    (penalty,) = case.context().penalties
    assert penalty.item() == pytest.approx(2 * np.mean(hinges), rel=1e-3)
    assert case.reached(penalty) == {"backbone", "classifier"}


def test_scr():
    case = Case("scr", seed=3)
    slopes, chances, shortfalls, criticisms = case.importance(), sigmoid(case.z), [], []
    for n in range(6):
        matters, truth = slopes[n] @ (VOTES[n] > 0), VOTES[n].argmax()
        proposed = [k for k in np.argsort(-HINTS[n])[:5] if HINTS[n, k] > 0]
        rest = set(REGIONS[n]) - set(proposed)
        shortfall, best = min((sum(max(0, matters[other] - matters[k]) for other in rest), k) for k in proposed)
        shortfalls += [shortfall] if shortfall else []
        for rival in (a for a in range(7) if not VOTES[n, a] and chances[n, a] > chances[n, truth]):
            criticisms.append((chances[n, rival] - chances[n, truth]) * (slopes[n, best, rival] - matters[best]))
    expected = [3 * np.mean(shortfalls), 1000 * np.mean(criticisms)]
    assert [each.item() for each in case.context().penalties] == pytest.approx(expected, rel=1e-3)


def test_css_finds_the_critical_regions_and_word():
    case = Case("css")
    words, regions = critical_parts(case.model, INPUTS, LABELS)
    matters = (case.importance() * (VOTES > 0)[:, None]).sum(2)
    for n in range(6):
        by_hint = sorted(REGIONS[n], key=lambda k: -HINTS[n, k])[:9]
        count = max(1, (np.cumsum(sorted(softmax(10 * matters[n, by_hint]), reverse=True)) <= 0.65).sum())
        assert set(regions[n].nonzero().flatten().tolist()) == set(by_hint[:count])
    assert not regions[6].any()

    def raised(rise):
        hook = case.model.backbone.reader.embedding.register_forward_hook(lambda *io: io[2] + rise[..., None])
        with hook:
            return (case.model(INPUTS)[1] * (LABELS.votes > 0)).sum()

    slopes = torch.func.jacfwd(raised)(torch.zeros(8, 6)).masked_fill(~LABELS.content, -torch.inf)
    assert words.nonzero()[:7, 1].tolist() == slopes.argmax(1)[:7].tolist()


def test_css_trains_on_the_rest_without_what_the_critical_part_gives():
    case = Case("css")
    words, regions = critical_parts(case.model, INPUTS, LABELS)
    torch.manual_seed(0)
    ((inputs, labels),) = case.method.counterfactuals(case.model, INPUTS, LABELS)
    by_regions = (inputs.region_mask != INPUTS.region_mask).any(1, keepdim=True)
    assert 0 < by_regions.sum() < 8
    assert torch.equal(inputs.region_mask, INPUTS.region_mask & ~(regions & by_regions))
    assert torch.equal(inputs.tokens == 0, words & ~by_regions)
    kept = torch.where(by_regions | words | ~LABELS.content, INPUTS.tokens, 0)
    critical = case.model(
        INPUTS._replace(tokens=kept, region_mask=torch.where(by_regions, regions, INPUTS.region_mask))
    )[1]
    assert torch.equal(labels.votes, LABELS.votes * (critical.argsort().argsort() < 2))
    assert len(case.losses()) == 2


@pytest.mark.parametrize("method", ["cod", "cod-no-detector"])
def test_cod_in_both_stages(method):
    case = Case(method)
    cod = case.method
    read, seen = at(cod.question, case.q), at(cod.vision, MEAN_REGION)
    common, costs, detecting = bce(case.z, Y) + bce(read, Y) + bce(seen, Y), [bce_rows(read, Y), bce_rows(seen, Y)], 0
    if method == "cod":
        cod.detector[1].weight.data *= 2
        for side, bias in enumerate((read, seen)):
            doubt = at(cod.detector, sigmoid(bias))
            costs[side] = costs[side] * sigmoid(doubt[:, 0])
            detecting += bce(doubt, 1 - Y[range(8), bias.argmax(1), None])
        assert list(costs[0] <= costs[1]) != list(bce_rows(read, Y) <= bce_rows(seen, Y))
    vision_is_scarce = (costs[0] <= costs[1])[:, None]
    assert 0 < vision_is_scarce.sum() < 8
    fused = (vision_is_scarce * at(cod.vision_map, case.v) + ~vision_is_scarce * at(cod.question_map, case.q)) * case.j
    assert case.losses(0.2) + case.losses(0.25) == close(
        common + detecting, common + bce(at(case.model.classify, fused), Y)
    )


def test_cod_trains_its_detector_in_stage_one_and_its_mapping_in_stage_two():
    case, always = Case("cod"), {"backbone", "classifier", "question", "vision"}
    assert case.reached(case.context(0).loss()) == always | {"detector"}
    assert case.reached(case.context(0.5).loss()) == always | {"question_map", "vision_map"}
    assert [case.reached(each) for each in case.context(0).penalties] == [
        {"question"},
        {"detector"},
        {"vision"},
        {"detector"},
    ]


@pytest.mark.parametrize("scarce", ["language", "vision"])
def test_cod_with_a_fixed_scarce_modality(scarce):
    case = Case(f"cod-{scarce}")
    mapped = at(case.method.question_map, case.q) if scarce == "language" else at(case.method.vision_map, case.v)
    assert case.losses() == close(bce(case.z, Y) + bce(at(case.model.classify, mapped * case.j), Y))


@pytest.mark.parametrize("rich", ["question", "vision"])
def test_cod_as_released(rich):
    case = Case("cod-released")
    cod, backbone = case.method, case.model.backbone
    getattr(cod, rich)[-1].bias.data -= 1
    read, seen = at(cod.question, case.q), at(cod.vision, case.v)
    m = at(backbone.question_map, case.q) if rich == "question" else at(backbone.vision_map, case.v)
    mapped = at(backbone.question_map if rich == "question" else cod.vision_map, m)
    units = [each / np.linalg.norm(each, axis=1, keepdims=True) for each in (case.j, m)]
    views = case.z, read, seen, at(case.model.classify, case.j - mapped), at(case.model.classify, units[0] - units[1])
    target = np.minimum(1, g(PRIOR + sigmoid(read)) + g(PRIOR + sigmoid(seen)))
    assert case.losses() == close(sum(case.mixin(z, target) for z in views) + bce(read, Y) + bce(seen, Y))
    context = case.context()
    assert not context.target.requires_grad
    assert case.reached(context.penalties[0]) == {"question", "backbone"}


def test_combined_methods_share_one_criterion_and_target():
    case = Case("lmh+gge+cod-vision")
    _, guess = case.branch(case.net.methods[1].question, case.q)
    fused, target = at(case.model.classify, at(case.method.vision_map, case.v) * case.j), g(PRIOR + sigmoid(guess))
    assert case.losses() == close(case.mixin(case.z, target) + case.mixin(fused, target) + bce(guess, g(PRIOR)))
