# The shipped `photos`: one plain U-Net, trained by Adam.
steps: 6500
batch: {size: 1, denoised: 64}
network: {search_width: 0, equivariant: false}
loss: {kappa: 1, rho: 0.5, adversarial: 0.5, denoising: 1}
optimizer: {orthogonal: false}
validation: {every_batches: 1300, baselines: [hio]}
