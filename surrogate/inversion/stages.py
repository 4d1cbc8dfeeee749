"""A fit's progress bar."""

from scba.support.progress import Display


class Stages(Display):
    """Count the `total` stages of a fit, on a terminal only."""

    def __init__(self, total: int, shown: bool) -> None:
        super().__init__(shown)
        self._total = total

    def begin(self, name: str) -> None:
        """End the stage before, if any, and name the next."""
        if self.bar is not None:
            self.bar.update()
        if self.on_terminal:
            form = "{desc:12}{bar} {n}/{total} [{elapsed}]"
            self.open_bar(total=self._total, bar_format=form, leave=False).set_description_str(name)
