# MEASUREMENTS and INIT with no DATA: three rounds, each like unrolled-tuning.yaml.
steps: 600
batch: {size: 1, denoised: 32}
loss: {kappa: 0, rho: 0, adversarial: 0}
optimizer: {lr: 3.0e-4, warmup: 10}
validation: {every_batches: 200, images: 16, baselines: [hio]}
