# Section 6.2.
loss: {rho: 0}
