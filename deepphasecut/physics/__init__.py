"""How objects become measurements. Nothing here knows of solvers or networks.

Conventions, for the whole package:

- Transforms are orthonormal, with zero frequency at index 0.
- Leading axes are a batch, and the trailing one to three axes are spatial.
- An *object* `x` has the operator's `shape`. Its *field* `y` is what meets the transform: the padded
  object, or its masked copies. The *spectrum* is the field's transform, and `b` is its magnitude.
- A real field keeps half of its spectrum, as `torch.fft.rfftn` does.
"""
