# The second part of the shipped `crystals`, with INIT the run of DATA=crystals SIMULATED=1. It was then
# extended with STEPS=4000.
# Larger parts show the denoiser the inside of a large crystal.
data: crystals
simulated: true
size: 24x24x24
steps: 2000
batch: {size: 1, denoised: 6}
loss: {kappa: 0.1, rho: 0.05, adversarial: 0.01}
optimizer: {lr: 6.0e-4}
validation: {every_batches: 2000, images: 2, baselines: []}
checkpoint: {every_batches: 250}
