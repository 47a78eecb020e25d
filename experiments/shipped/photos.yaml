# The shipped `photos`. It is the default run, longer, and with more of each batch spent on denoising.
steps: 6500
batch: {size: 1, denoised: 64}
validation: {every_batches: 1300, baselines: [hio]}
