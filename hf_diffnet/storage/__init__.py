"""Model folders, their cards, and publishing them."""
