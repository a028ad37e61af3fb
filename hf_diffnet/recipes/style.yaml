# The UW style classifier, which sees only the endings.
system: style
