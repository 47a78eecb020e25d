# Section 6.1 doesn't say what H then reads. Here it is z for a flat phase, centred on the support.
model: paper
network: {generators: H}
