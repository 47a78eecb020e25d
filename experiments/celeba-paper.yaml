# Section 4.3.1: 5e-7 for 20 epochs, and then linearly down to 3.5e-7 over 25 more.
epochs: 45
loss: {kappa: 20, rho: 20}
optimizer: {lr: 5.0e-7, decay: 0.5556, final: 0.7}
