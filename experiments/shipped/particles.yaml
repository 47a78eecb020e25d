# The shipped `particles`, for non-negative objects in an empty field.
data: specimens
simulated: true
steps: 6000
batch: {size: 1, denoised: 32}
network: {gated: true}
validation: {every_batches: 1000, images: 16, baselines: [hio]}
