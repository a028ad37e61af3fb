"""Ranking endings with an NLI model that was never trained on them."""

from pathlib import Path

from torch import nn

from ..modeling.modeling_diffnet import DiffNetForStoryCloze
from ..systems.diffnet import DiffNetSystem


def untrained_system(folder: Path, device: str) -> DiffNetSystem:
    """The story is the premise, and the ending with the lowest probability of contradiction wins."""
    model = DiffNetForStoryCloze.from_encoder(folder, nli_head=True, head="linear", layout="story-ending")
    nn.init.zeros_(model.head.score.weight)
    return DiffNetSystem(model.to(device))
