steps: 1400
batch: {size: 2, denoised: 12, alpha: [0.5, 4.5]}
network: {width: 32, search_width: 48, equivariant: true, discriminator_width: 16}
loss: {kappa: 1, rho: 0.5, adversarial: 0.5, denoising: 2, robust: true}
optimizer: {lr: 2.0e-3, betas: [0.9, 0.99], warmup: 50, decay: 0.6, clip: 3, orthogonal: true}
validation: {alpha: 3, every_batches: 350}
