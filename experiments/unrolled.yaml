steps: 800
batch: {size: 2, denoised: 12, alpha: [0.5, 4.5]}
network: {width: 32, search_width: 48, equivariant: true, discriminator_width: 16}
# Discriminators at a higher weight lead the step to draw a faint grid, and H to invent detail.
loss: {kappa: 0.5, rho: 0.25, adversarial: 0.05, denoising: 2, robust: true}
optimizer: {lr: 2.0e-3, betas: [0.9, 0.99], warmup: 50, decay: 0.6, clip: 3, orthogonal: true}
validation: {alpha: 3, every_batches: 200}
