"""The networks, as plain `nn.Module`s, and the models by name."""

from deepphasecut.networks.generators import Generators
from deepphasecut.networks.paper import PaperGenerators
from deepphasecut.networks.unrolled import UnrolledGenerators

MODELS: dict[str, type[Generators]] = {model.name: model for model in (UnrolledGenerators, PaperGenerators)}
