"""The `evaluate` module: see `hf_diffnet.METRIC_PATH`."""
