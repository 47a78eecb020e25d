# MEASUREMENTS and INIT with no DATA. A run is three rounds.
steps: 900
batch: {size: 1, denoised: 32}
optimizer: {lr: 5.0e-4, warmup: 10}
validation: {every_batches: 300, images: 16, baselines: [hio]}
