steps: 3000
batch: {size: 4, denoised: 6, alpha: [0.5, 4.5]}
network: {width: 32, discriminator_width: 32}
loss: {kappa: 1, rho: 0.5, adversarial: 0.05, denoising: 2, robust: true}
optimizer: {lr: 1.0e-3, betas: [0.9, 0.99], warmup: 50, decay: 0.6, clip: 5}
validation: {alpha: 3}
