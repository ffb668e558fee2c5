"""How a long run tells its caller what it is doing."""


class Progress:
    """Does nothing; the command line draws a bar instead."""

    def say(self, line: str) -> None:
        """Something that the instructor should know now."""

    def advance(self, assignment: str, done: int, total: int) -> None:
        """`done` of the `total` files that need grading have a verdict."""
