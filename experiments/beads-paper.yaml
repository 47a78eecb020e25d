# Section 4.3.4: 1e-4 for 40 epochs, and 2e-5 "at 120 epochs". This reads that as a linear fall which
# ends the run, as on the other data sets.
epochs: 120
loss: {kappa: 200, rho: 20}
optimizer: {lr: 1.0e-4, decay: 0.6667, final: 0.2}
