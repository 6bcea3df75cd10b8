"""What both back ends know of how the first layer's weights on each input move.

With `standardize`, Adam moves them at a rate that grows with their size. That is how
they would move under a learnt scale for each input, as in RealMLP: inputs that matter
take over the ball, and noise fades. A group lasso shrinks a column's weights together.
"""

STEPS_BETWEEN_RATES = 16
#: Of the weights' norm over the mean of all inputs'.
RATE_LIMITS = (0.1, 5.0)
#: At zero the weights would have no rate to come back with.
LEAST_KEPT = 0.05
