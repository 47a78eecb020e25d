# Section 6.2. The discriminators still train, and nothing reaches the generators from them.
loss: {adversarial: 0}
