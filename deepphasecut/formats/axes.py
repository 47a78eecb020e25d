"""Which axes of an array are one pattern's. Its shape alone doesn't always tell."""

from dataclasses import replace

from deepphasecut.formats.frames import Stack, divide, sides

SHORTEST_SIDE = 8


def arranged(stack: Stack, axes: int, last_axis: str | None, gamma: float | str | None = None) -> Stack:
    """Return the frames of patterns that have `axes` axes. The format's word comes before `last_axis`."""
    if stack.array is None:
        return stack
    shape = tuple(stack.array.shape)
    if len(shape) <= axes:
        last_axis = "colour" if stack.stated.last_axis == "colour" else "columns"
    elif shape[-1] == 1:
        last_axis = "colour"
    else:
        last_axis = stack.stated.last_axis or last_axis or _evident(shape, axes, stack.stated.column_major)
    divided = divide(stack.array, last_axis, axes, gamma)
    return replace(stack, shape=divided.shape, frames=divided.frames)


def _evident(shape: tuple[int, ...], axes: int, column_major: bool) -> str:
    """NumPy's users stack frames along the first axis, and MATLAB's along the last."""
    leading, trailing = shape[:axes], shape[-axes:]
    choices = {}
    if min(trailing) >= SHORTEST_SIDE:
        choices["columns"] = f"patterns of {sides(trailing)}"
    if min(leading) >= SHORTEST_SIDE:
        choices["frames"] = f"patterns of {sides(leading)}"
    if shape[-1] in (3, 4):
        choices["colour"] = f"colour pictures of {sides(shape[-axes - 1 : -1])}"
    if len(choices) < 2:
        return next(iter(choices), "columns")
    if "colour" not in choices:
        ahead, behind = (max(part) / min(part) for part in (leading, trailing))
        if column_major and (ahead == 1) != (behind == 1):
            return "frames" if ahead == 1 else "columns"
        if not column_major and (behind <= ahead or (ahead > 1 and shape[-1] >= min(leading))):
            return "columns"
    listed = ", or ".join(f"--last-axis {choice} for {meaning}" for choice, meaning in choices.items())
    raise ValueError(f"it is {sides(shape)}, which can be read in more than one way. Give {listed}")
