# The shipped `beads`, from the simulated microscope and photographs.
data: specimens
simulated: true
steps: 2400
batch: {size: 1, denoised: 48}
validation: {every_batches: 1200, images: 16, baselines: [hio]}
