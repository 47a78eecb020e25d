# Section 4.3.2, natural images: the rate holds for 40 of 240 epochs, and falls to 0 over the rest.
loss: {kappa: 200, rho: 30}
optimizer: {lr: 1.0e-3, decay: 0.833}
