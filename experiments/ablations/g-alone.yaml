# Section 6.1. G's image takes the place of H's in every loss.
model: paper
network: {generators: G}
