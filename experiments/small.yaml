# The paper's model at a size that one CPU core can train in hours.
model: paper
size: 32
steps: 30000
batch: {size: 4}
network: {width: 16, discriminator_width: 16}
# With the weights for CelebA the discriminators lead, and H falls behind G.
# These and the rate are the paper's for natural images.
loss: {kappa: 200, rho: 30}
optimizer: {lr: 1.0e-3, warmup: 100, decay: 0.5, final: 0}
validation: {every_batches: 2000, images: 256, baselines: [hio]}
