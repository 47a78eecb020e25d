# Section 4.2's networks and section 4.3's Adam, on noiseless measurements.
steps: 100000
batch: {size: 1}
network: {width: 64, discriminator_width: 64}
optimizer: {betas: [0.5, 0.999]}
validation: {every_batches: 1000}
