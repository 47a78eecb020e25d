# Section 4.3.2 gives 240 epochs, of which the last 200 decay to 0, so the rate holds for 40.
# It doesn't say how many crops make an epoch. This takes one for each photograph.
epochs: 240
loss: {kappa: 200, rho: 30}
optimizer: {lr: 1.0e-3, decay: 0.8333}
