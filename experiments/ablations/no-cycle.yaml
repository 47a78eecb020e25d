# Section 6.2.
loss: {kappa: 0}
