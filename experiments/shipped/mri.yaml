# The shipped `mri`, for complex objects. Discriminators at a higher weight lead H to invent detail.
data: phantoms
simulated: true
steps: 6000
batch: {size: 1, denoised: 32}
network: {search_width: 64, gated: true}
loss: {kappa: 0.5, rho: 0.25, adversarial: 0.05}
validation: {every_batches: 1000, images: 16, baselines: [hio]}
