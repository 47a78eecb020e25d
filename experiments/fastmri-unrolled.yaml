# Discriminators learn knees quickly. At the photographs' weight they lead H to invent detail.
loss: {kappa: 0.5, rho: 0.25, adversarial: 0.05}
network: {search_width: 64, gated: true}
