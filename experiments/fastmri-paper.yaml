# Section 4.3.3: 1e-5 for 10 epochs, and then linearly down to 0 over 150 more.
epochs: 160
loss: {kappa: 20, rho: 20}
optimizer: {lr: 1.0e-5, decay: 0.9375}
