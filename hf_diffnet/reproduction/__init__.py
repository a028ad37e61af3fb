"""Running the systems of both papers, and putting their figures beside ours."""
