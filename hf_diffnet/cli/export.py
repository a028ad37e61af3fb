"""`hf-diffnet export`."""

import argparse


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", metavar="MODEL", help="a Diff-Net's folder or Hub id, or builtin:ranker")
    parser.add_argument("--output-dir", required=True, metavar="DIR", help="a folder for `evaluate` and `predict`")
    parser.add_argument("--int8", action="store_true", help="quantise the encoder's weights")
    parser.add_argument("--overwrite", action="store_true", help="replace the model in DIR")
    parser.add_argument("--revision", metavar="REF", help="the branch, tag or commit of a model on the Hub")


def run(arguments: argparse.Namespace) -> None:
    from ..onnx_export import export_model

    check = export_model(
        arguments.model,
        arguments.output_dir,
        int8=arguments.int8,
        overwrite=arguments.overwrite,
        revision=arguments.revision,
    )
    print(
        f"Exported to {arguments.output_dir}. On {check['stories']} bundled stories, {check['same_answers']} "
        f"answers are the original's, and probabilities differ by {check['mean_difference']:.2g} on average "
        f"and {check['largest_difference']:.2g} at most."
    )
