# The shipped `photos`. It is the default run, longer, and with more of each batch spent on denoising.
steps: 5000
batch: {size: 1, denoised: 48}
validation: {every_batches: 1000, images: 16, baselines: [hio]}
