"""Measure the audit on other benchmarks, and its cleaning on planted faults. Writes results/audit/*.json.

python scripts/benchmarks/audit_public.py [public] [without_story] [suspect_labels] [near]
"""

from random import Random
from typing import Any

from audit_findings import SEED, main, without_text
from public_sets import FILES, benchmark_rows, folder_of

from hf_diffnet import audit, load_examples, load_model
from hf_diffnet.analysis.audit import suspects
from hf_diffnet.analysis.audit.repeats import near_copies
from hf_diffnet.analysis.probes import run_probes
from hf_diffnet.data.examples import Example
from hf_diffnet.environment import cpu_has_bf16

FLIPPED, FLIP_SEEDS = 0.05, 10
COPIES = 500


def public() -> dict[str, Any]:
    found = [audit(benchmark_rows(name, "dev"), seed=SEED).to_dict() | {"data": name} for name in FILES]
    return {"audits": list(map(without_text, found))}


def without_story() -> dict[str, Any]:
    """The probe that `audit --without-story` reports, on the HellaSwag scores of Chizhov et al. (2025)."""
    rows, models = benchmark_rows("hellaswag", "dev"), {}
    for path in sorted((folder_of("hellaswag") / "with_context").glob("*.csv")):
        blind = load_model(f"predictions:{path.parents[1] / 'without_context' / path.name}").score(rows)
        models[path.stem] = run_probes(load_model(f"predictions:{path}"), rows, SEED, blind_scores=blind)
    return {"models": models}


def suspect_labels() -> dict[str, Any]:
    """How many of as many top suspects are answers that were flipped. The scores don't depend on the answers."""
    rows = load_examples("v1.0:test")
    model = {"model": "builtin:ranker", "dtype": "bfloat16" if cpu_has_bf16() else "float32"}
    scores, count, shares = load_model(model["model"], dtype=model["dtype"]).score(rows), round(FLIPPED * len(rows)), []
    for seed in range(FLIP_SEEDS):
        flipped = set(Random(seed).sample(range(len(rows)), count))
        spoilt: list[Example] = [{**row, "label": row["label"] ^ (at in flipped)} for at, row in enumerate(rows)]
        shares.append(len(flipped.intersection(list(suspects(spoilt, scores))[:count])) / count)
    return {**model, "data": "v1.0:test", "flipped": count, "share_of_top_suspects": shares}


def _one_word_changed(row: Example, rng: Random) -> Example:
    texts = [text.split() for text in (*row["story"], *row["endings"])]
    (words,) = rng.choices(texts, list(map(len, texts)))
    at = rng.randrange(len(words))
    words[at : at + 1] = rng.choice([["quokka"], ["quokka", words[at]]])
    joined, sentences = list(map(" ".join, texts)), len(row["story"])
    return {**row, "story": joined[:sentences], "endings": joined[sentences:]}


def _one_word_added(row: Example, other: Example, rng: Random) -> Example:
    words = " ".join(row["story"]).split()
    words.insert(rng.randrange(len(words) + 1), "quokka")
    return {**other, "story": [" ".join(words)]}


def near() -> dict[str, Any]:
    """Copies with one word changed or added after the real rows, and stories with a word added under other endings."""
    sets, rng = {}, Random(SEED)
    for name, rows in (
        {"v1.0:test": load_examples("v1.0:test")} | {n: benchmark_rows(n, "dev") for n in FILES}
    ).items():
        found = near_copies(rows + [_one_word_changed(row, rng) for row in rng.sample(rows, COPIES)], [])[0]
        planted = sum(at >= len(rows) for at in found)
        sets[name] = {"rows": len(rows), "copies": COPIES, "found": planted, "real_rows_flagged": len(found) - planted}
    rows = load_examples("v1.0:test")
    retold = [_one_word_added(row, rng.choice(rows), rng) for row in rows]
    return {"sets": sets, "stories": {"data": "v1.0:test", "n": len(rows), "found": len(near_copies(retold, rows)[1])}}


if __name__ == "__main__":
    main(__doc__, public, without_story, suspect_labels, near)
