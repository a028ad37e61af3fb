"""Statistics and reports, computed from the scores of any system."""
