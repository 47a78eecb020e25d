# The weights and rates of natural images, section 4.3.2.
loss: {kappa: 200, rho: 30}
optimizer: {lr: 1.0e-3, decay: 0.8333}
