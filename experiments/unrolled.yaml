steps: 3600
batch: {size: 2, denoised: 24, alpha: [0.5, 4.5]}
network: {width: 32, discriminator_width: 16}
loss: {kappa: 1, rho: 0.5, adversarial: 0.5, denoising: 1, robust: true}
optimizer: {lr: 2.0e-3, betas: [0.9, 0.99], warmup: 50, decay: 0.6, clip: 3}
validation: {alpha: 3, every_batches: 400}
