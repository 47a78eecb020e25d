# The shipped `beads`, from the simulated microscope.
data: beads
simulated: true
steps: 1800
batch: {size: 1, denoised: 48}
validation: {every_batches: 900, images: 16, baselines: [hio]}
