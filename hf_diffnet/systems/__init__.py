"""Everything that scores endings answers one call, `System.score`."""
