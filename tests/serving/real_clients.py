"""The clients that check_clients.py runs in their own environment: real_clients.py URL TOKEN QUERY TEXT..."""

import json
import os
import sys

os.environ.update(HAYSTACK_TELEMETRY_ENABLED="false", HF_HUB_OFFLINE="1", HF_HUB_DISABLE_TELEMETRY="1", NO_PROXY="*")
for part in ("MODEL_COST_MAP", "ANTHROPIC_BETA_HEADERS", "AUTOROUTER_PRESETS", "BLOG_POSTS", "POLICY_TEMPLATES"):
    os.environ[f"LITELLM_LOCAL_{part}"] = "True"

url, token, query, *texts = sys.argv[1:]
stopped = []


def stay_on_loopback(event, arguments):
    if event in ("socket.getaddrinfo", "socket.gethostbyname", "socket.connect"):
        host = arguments[1][0] if event == "socket.connect" else arguments[0]
        if host != "127.0.0.1":
            stopped.append(str(host))
            raise OSError(f"{host} isn't the server.")


def litellm_as(provider, key):
    import litellm

    # To price a call, it would ask the Hub for the model's config.json. No setting stops that.
    litellm.utils._get_max_position_embeddings = lambda model_name: None
    found = litellm.rerank(f"{provider}/hf-diffnet", query, texts, top_n=2, api_base=url, api_key=key)
    return [[one["index"], one["relevance_score"]] for one in found.results]


def haystack(key):
    from haystack import Document
    from haystack.utils import Secret
    from haystack_integrations.components.rankers.huggingface_api import HuggingFaceTEIRanker, TruncationDirection

    ranker = HuggingFaceTEIRanker(url=url, top_k=2, token=Secret.from_token(key), max_retries=1)
    found = ranker.run(
        query, [Document(content=text) for text in texts], truncation_direction=TruncationDirection.RIGHT
    )
    return [[texts.index(one.content), one.score] for one in found["documents"]]


def cohere_as(name, key):
    import cohere

    found = getattr(cohere, name)(key, base_url=url).rerank(model="hf-diffnet", query=query, documents=texts, top_n=2)
    return [[one.index, one.relevance_score] for one in found.results]


def refusal(client):
    try:
        return client("wrong")
    except Exception as error:
        return str(error)


CLIENTS = {
    "LiteLLM for text-embeddings-inference": lambda key: litellm_as("huggingface", key),
    "LiteLLM for Cohere": lambda key: litellm_as("cohere", key),
    "Haystack": haystack,
    "Cohere v1": lambda key: cohere_as("Client", key),
    "Cohere v2": lambda key: cohere_as("ClientV2", key),
}
sys.addaudithook(stay_on_loopback)
answers = {name: [client(token), refusal(client)] for name, client in CLIENTS.items()}
print(json.dumps({"answers": answers, "stopped": stopped}))
