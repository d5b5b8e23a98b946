"""HINT (Selvaraju et al. 2019): regions should matter to the right answer in the order of their hints."""

from modbias.vqa.methods.base import Lesson, Method

STARTS = 0.75  # it fine-tunes a trained model
FINE_TUNING_RATE = 0.02  # which gives the authors' 2e-5 under the paper preset
WEIGHT = 2.0


class Hint(Method):
    def wants_importance(self, done: float) -> bool:
        return done >= STARTS

    def rate_limit(self, done: float) -> float:
        return FINE_TUNING_RATE if done >= STARTS else 1.0

    def teach(self, lesson: Lesson) -> None:
        if self.wants_importance(lesson.done):
            hints, visible = lesson.labels.hints, lesson.inputs.visible
            importance = lesson.importance(lesson.labels.votes > 0)
            should_lead = (hints[:, :, None] > hints[:, None]) & visible[:, :, None] & visible[:, None]
            behind = (importance[:, None] - importance[:, :, None]).relu()
            lesson.penalties.append(WEIGHT * ((behind * should_lead).sum((1, 2)) / visible.sum(1)).mean())
