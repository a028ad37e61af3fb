"""The one place where tests reach into the training loop, to watch a step or to stop at one.

`python training_steps.py SIGNAL STEP WORDS...` runs the command line, and sends itself the signal at that step.
"""

import os
import sys
from functools import partial
from unittest.mock import patch

from hf_diffnet.cli.main import main
from hf_diffnet.training.loop import Loop


def around_steps(wrapper):
    """A context in which each step calls `wrapper(loop, batch, take)`, where `take()` takes the step."""
    step = Loop._step
    return patch.object(Loop, "_step", lambda loop, batch: wrapper(loop, batch, partial(step, loop, batch)))


def before_steps(hook):
    def wrapper(loop, batch, take):
        hook(loop, batch)
        take()

    return around_steps(wrapper)


def failing_at(step, error=KeyboardInterrupt):
    def fail(loop, _):
        if loop.progress.step == step:
            raise error

    return before_steps(fail)


def signalled_at(step, number):
    """The words that stand in for a script's name, after `python` or `accelerate launch`."""
    return [__file__, str(int(number)), str(step)]


if __name__ == "__main__":
    number, step = map(int, sys.argv[1:3])
    with before_steps(lambda loop, _: loop.progress.step == step and os.kill(os.getpid(), number)):
        sys.exit(main(sys.argv[3:]))
