# A knee lies in a dark field, and its phase takes longer to learn.
steps: 1400
network: {search_width: 64, gated: true}
validation: {every_batches: 350}
