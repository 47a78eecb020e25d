# With INIT: a short run at a lower rate, most of which goes into the denoisers.
steps: 300
batch: {size: 1, denoised: 32}
optimizer: {lr: 5.0e-4, warmup: 10}
validation: {every_batches: 150, images: 16, baselines: [hio]}
