# A knee lies in a dark field.
network: {search_width: 64, gated: true}
