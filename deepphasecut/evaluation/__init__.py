"""A model beside the baselines on held-out images, as the paper's tables and figures."""
