# The shipped `mri`, for complex objects.
data: phantoms
simulated: true
steps: 6000
batch: {size: 1, denoised: 32}
network: {search_width: 64, gated: true}
validation: {every_batches: 1000, images: 16, baselines: [hio]}
