# The UW style classifier, which sees only the endings.
system: style
authors_code: true
c_values: [0.01, 0.05, 0.025, 0.0075, 0.00675, 0.005, 0.004, 0.003, 0.0025, 0.001]
