"""Exercise an explorer's controls."""

from tmgbook.show.style import PAGE_WIDTH


def sample_control_values(control):
    """Return the first, middle and last values of `control`."""
    if hasattr(control, "options"):
        values = [option[1] if isinstance(option, tuple) else option for option in control.options]
        return [values[0], values[len(values) // 2], values[-1]]
    if hasattr(control, "min"):
        return [control.min, (control.min + control.max) // 2, control.max]
    return [False, True]


def move_every_control(explorer):
    """Assert that each control of `explorer` changes the image.

    The image must keep its height, and its width must not exceed `PAGE_WIDTH`.
    """
    height = explorer.wait().image.height
    for name, control in explorer.controls.items():
        initial_value, rendered_images = control.value, {bytes(explorer.view.value)}
        for value in [*sample_control_values(control), initial_value]:
            control.value = value
            image = explorer.wait().image
            assert image.height == height and image.width <= PAGE_WIDTH, (name, value, image.size)
            rendered_images.add(bytes(explorer.view.value))
        assert len(rendered_images) > 1, f"{name} does not change the image"
