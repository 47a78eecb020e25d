# Any volumes. Small ones teach a denoiser as much in far less time, and need no shallow one.
size: 16x16x16
steps: 5000
batch: {size: 1, denoised: 14, alpha: [2, 16]}
network: {width: 24, search_width: 0, gated: true, discriminator_width: 8}
# A part that is cut out of a crystal is seldom found by the short search of a training step.
loss: {kappa: 0.1, rho: 0.05, adversarial: 0.01}
optimizer: {lr: 1.0e-3}
validation: {alpha: 8, every_batches: 1250, images: 8, baselines: [hio]}
