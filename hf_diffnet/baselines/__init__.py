"""The UW system (Schwartz et al., 2017) and the untrained NLI scorer."""
