# Section 4.2's networks and section 4.3's Adam, on noiseless measurements of images in [0, 1].
# The paper gives its batch size, 1, for CelebA alone. Every data set takes it here.
# An epoch has as many batches as the training split has images, though each side holds half of them.
steps: 100000
batch: {size: 1, alpha: [0, 0]}
network: {width: 64, discriminator_width: 64}
optimizer: {betas: [0.5, 0.999]}
# A checkpoint of these networks is 750 MB, so saves come mostly by the clock.
validation: {every_batches: 10000, alpha: 0}
checkpoint: {every_batches: 100000}
