"""Taking the weights of a pretrained encoder, and of its NLI classifier."""

import os
from typing import Any

import torch
from torch import Tensor, nn
from transformers import AutoConfig, AutoModel, AutoModelForSequenceClassification

# No pickles, and no kernels: by default transformers fetches their code from the Hub, and then refuses a TPU.
SAFE_LOADING = {"use_safetensors": True, "use_kernels": False}
# For each family: the classifier's hidden layer, its activation, and its output layer.
_CLASSIFIERS = {
    "bert": ("bert.pooler.dense", "tanh", "classifier"),
    "deberta-v2": ("pooler.dense", "gelu", "classifier"),
    "distilbert": ("pre_classifier", "relu", "classifier"),
    "roberta": ("classifier.dense", "tanh", "classifier.out_proj"),
    "xlm-roberta": ("classifier.dense", "tanh", "classifier.out_proj"),
}
_DROPOUTS = ("hidden_dropout_prob", "attention_probs_dropout_prob", "dropout", "attention_dropout")


def contradiction_class(config: Any) -> int | None:
    """Which output of a classifier means contradiction, if one does."""
    return next((int(index) for index, name in config.id2label.items() if name.lower().startswith("contradict")), None)


def load_encoder(
    name: str | os.PathLike[str], nli_head: bool | None, dropout: float | None, **hub: Any
) -> tuple[nn.Module, dict[str, Any], dict[str, Tensor]]:
    """The encoder, and the settings and weights of its NLI head. `nli_head=None` takes one if it is there."""
    config = AutoConfig.from_pretrained(name, trust_remote_code=False, **hub)
    if config.model_type == "diffnet":
        raise ValueError(
            f"{name} is a Diff-Net model, not an encoder. Load it with from_pretrained, or train --from it."
        )
    if config.is_encoder_decoder or not hasattr(config, "max_position_embeddings"):
        raise ValueError(f"{name} is a {config.model_type} model. Diff-Net needs a text encoder, such as BERT.")
    if dropout is not None:
        config.update({key: dropout for key in _DROPOUTS if hasattr(config, key)})
    options = {"config": config, "dtype": torch.float32, **SAFE_LOADING, **hub}

    contradiction = contradiction_class(config) if config.model_type in _CLASSIFIERS else None
    if nli_head and contradiction is None:
        raise ValueError(f"{name} has no NLI classifier with a 'contradiction' class for nli_head to start from.")
    if nli_head is False or contradiction is None:
        return AutoModel.from_pretrained(name, **options), {}, {}

    classifier = AutoModelForSequenceClassification.from_pretrained(name, **options)
    dense_name, activation, classes_name = _CLASSIFIERS[config.model_type]
    dense, classes = classifier.get_submodule(dense_name), classifier.get_submodule(classes_name)
    order = sorted(range(config.num_labels), key=lambda index: index != contradiction)
    weights = {
        **{f"dense.{key}": value for key, value in dense.state_dict().items()},
        **{f"classes.{key}": value[order] for key, value in classes.state_dict().items()},
    }
    settings = {"nli_labels": config.num_labels, "nli_activation": getattr(config, "pooler_hidden_act", activation)}
    return classifier.base_model, settings, weights
