"""One system behind HTTP: the routes, what they take, their queue and their page."""
