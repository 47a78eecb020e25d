# Any volumes. Their coarse grids are cheap enough to need no shallow denoiser.
size: 32x32x32
steps: 1200
batch: {size: 1, denoised: 6, alpha: [2, 16]}
network: {width: 24, search_width: 0, gated: true, discriminator_width: 8}
validation: {alpha: 8, every_batches: 400, images: 8, baselines: [hio]}
