# The shipped `mri`, for complex objects. Discriminators at a higher weight lead H to invent detail.
# The shipped run was then extended with STEPS=7600.
data: phantoms
simulated: true
steps: 4800
batch: {size: 1, denoised: 64}
loss: {kappa: 0.5, rho: 0.25, adversarial: 0.05}
validation: {every_batches: 1200, images: 16, baselines: [hio]}
