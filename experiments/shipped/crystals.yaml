# The shipped `crystals`, for complex volumes.
data: crystals
simulated: true
steps: 1200
batch: {size: 2, denoised: 32}
validation: {every_batches: 600, images: 4}
