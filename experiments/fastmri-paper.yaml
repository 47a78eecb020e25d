# Section 4.3.3: the rate holds for 10 epochs, and falls to 0 over 150 more.
loss: {kappa: 20, rho: 20}
optimizer: {lr: 1.0e-5, decay: 0.9375}
