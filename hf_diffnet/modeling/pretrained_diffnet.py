"""Taking the weights of a pretrained encoder, and of its NLI classifier."""

import os
import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import torch
from huggingface_hub import constants, try_to_load_from_cache
from torch import Tensor, nn
from transformers import AutoConfig, AutoModel, AutoModelForSequenceClassification

# No pickles, and no kernels: by default transformers fetches their code from the Hub, and then refuses a TPU.
SAFE_LOADING = {"use_safetensors": True, "use_kernels": False}
# For each family: the classifier's hidden layer, its activation, and its output layer.
NLI_CLASSIFIERS = {
    "bert": ("bert.pooler.dense", "tanh", "classifier"),
    "deberta-v2": ("pooler.dense", "gelu", "classifier"),
    "distilbert": ("pre_classifier", "relu", "classifier"),
    "roberta": ("classifier.dense", "tanh", "classifier.out_proj"),
    "xlm-roberta": ("classifier.dense", "tanh", "classifier.out_proj"),
}
_DROPOUT = re.compile(r"(dropout|dropout_prob|pdrop)$")
_SAFETENSORS = ("model.safetensors", "model.safetensors.index.json")


def contradiction_class(config: Any) -> int | None:
    """Which output of a classifier means contradiction, if one does."""
    return next((int(index) for index, name in config.id2label.items() if name.lower().startswith("contradict")), None)


def cached_commit(name: str, revision: str | None = None, cache_dir: Any = None) -> str | None:
    """The commit whose safetensors the cache holds for a Hub model.

    Where the main branch has only a pickle, transformers takes them from a pull request by the Hub's converter.
    """
    requests = Path(cache_dir or constants.HF_HUB_CACHE, "--".join(["models", *name.split("/")]), "refs/refs/pr")
    revisions = [revision] if revision else ["main", *(f"refs/pr/{path.name}" for path in sorted(requests.glob("*")))]
    paths = (try_to_load_from_cache(name, file, cache_dir, found) for found in revisions for file in _SAFETENSORS)
    return next((Path(path).parent.name for path in paths if isinstance(path, str)), None)


def load_weights(auto: Any, name: str | os.PathLike[str], **options: Any) -> tuple[Any, set[str]]:
    """A stock model from its safetensors, and the names of the tensors that they lack."""
    options |= SAFE_LOADING | {"output_loading_info": True}
    try:
        model, info = auto.from_pretrained(name, **options)
    except OSError as error:
        is_local = os.path.isdir(name)
        if not is_local and (commit := cached_commit(str(name), options.get("revision"), options.get("cache_dir"))):
            model, info = auto.from_pretrained(name, **options | {"revision": commit, "local_files_only": True})
        elif any(Path(name).glob("pytorch_model*.bin")) if is_local else "safetensors" in str(error):
            raise ValueError(
                f"No safetensors were found in {name}, and a pytorch_model.bin is a pickle, which is never opened. "
                f"If you trust it, convert it: in Python, call transformers.{auto.__name__}.from_pretrained("
                f"{str(name)!r}).save_pretrained(FOLDER), do the same with AutoTokenizer, and use that folder."
            ) from error
        else:
            raise
    return model, set(info["missing_keys"])


def refuse_missing(name: object, tensors: Iterable[str], advice: str = "Download or save it again.") -> None:
    """transformers fills a missing tensor at random, and only logs that."""
    if missing := sorted(tensors):
        raise ValueError(f"{name} lacks {len(missing)} of the model's tensors, such as {missing[0]}. {advice}")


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
        config.update(
            {key: dropout for key, rate in config.to_dict().items() if _DROPOUT.search(key) and rate is not None}
        )
    options = {"config": config, "dtype": torch.float32, **hub}

    contradiction = contradiction_class(config) if config.model_type in NLI_CLASSIFIERS else None
    if nli_head and contradiction is None:
        raise ValueError(f"{name} has no NLI classifier with a 'contradiction' class for nli_head to start from.")
    if nli_head is False or contradiction is None:
        encoder, missing = load_weights(AutoModel, name, **options)
        refuse_missing(name, (key for key in missing if not key.startswith("pooler.")))  # which nothing reads
        return encoder, {}, {}

    classifier, missing = load_weights(AutoModelForSequenceClassification, name, **options)
    refuse_missing(name, missing, "If only its NLI classifier is missing, set nli_head to false.")
    dense_name, activation, classes_name = NLI_CLASSIFIERS[config.model_type]
    dense, classes = classifier.get_submodule(dense_name), classifier.get_submodule(classes_name)
    order = sorted(range(config.num_labels), key=lambda index: index != contradiction)
    weights = {
        **{f"dense.{key}": value for key, value in dense.state_dict().items()},
        **{f"classes.{key}": value[order] for key, value in classes.state_dict().items()},
    }
    settings = {"nli_labels": config.num_labels, "nli_activation": getattr(config, "pooler_hidden_act", activation)}
    return classifier.base_model, settings, weights
