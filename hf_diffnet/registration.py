def register_with_transformers() -> None:
    pass
