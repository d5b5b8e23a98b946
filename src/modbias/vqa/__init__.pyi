from .classifier import Answer as Answer
from .classifier import Classifier as Classifier
from .classifier import ask as ask
from .data.accuracy import score as score
from .splitting import generate as generate
from .splitting import split as split
from .training import study as study
from .training import train as train
