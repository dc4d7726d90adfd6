"""What is wrong with a robot's data. The text of each is one line for its user."""


class DataError(ValueError):
    """The data cannot be used as it is."""


class BadMessage(DataError):
    """A message contradicts itself, or has an encoding that is not read."""


class NoLink(DataError):
    """No chain of transforms joins two frames."""


class NoPose(DataError):
    """The chain exists, but one of its links is not known at the time."""


class NotYet(NoPose):
    """The time is after a link's newest transform, so waiting may help."""
