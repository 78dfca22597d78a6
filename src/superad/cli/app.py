"""The commands, and the exit code for each kind of error.

Commands import what they need when they run, so that --help is quick.
"""

import sys
from collections.abc import Callable, Sequence

from cyclopts import App, CycloptsError, Parameter

from superad.cli import deciding, demo, inspecting, lessons, models, research, shipping
from superad.cli.terminal import complain
from superad.errors import LessonError, SuperADError
from superad.support.memory import is_out_of_memory

app = App(
    name="superad",
    help="Find defects in photographs of manufactured parts, from good parts alone.",
    default_parameter=Parameter(negative_iterable=()),
    help_format="plaintext",  # Markdown would add a sixth to the time of --help.
    result_action="return_value",
    suppress_keyboard_interrupt=False,
)
COMMANDS: tuple[Callable[..., int | None], ...] = (
    demo.demo,
    models.fit,
    inspecting.predict,
    inspecting.evaluate,
    models.info,
    lessons.teach,
    lessons.lessons,
    models.zones,
    deciding.threshold,
    deciding.compare,
    *shipping.COMMANDS,
    research.benchmark,
    research.mvtec_ad2,
    research.check_submission,
)
for order, command in enumerate(COMMANDS):
    app.command(command, sort_key=order, help_format="markdown")  # It rewraps their paragraphs.


def run(arguments: Sequence[str]) -> int:
    """The exit code: 0 for done, 1 if some of it could not be done, 2 for a wrong call."""
    try:
        return int(app(list(arguments), exit_on_error=False) or 0)
    except CycloptsError:  # It has been printed.
        return 2
    except (SuperADError, OSError) as error:
        complain(str(error))
        return 1 if isinstance(error, LessonError) else 2
    except KeyboardInterrupt:
        complain("Stopped. predict and the benchmarks go on from here if you run them again.")
        return 130
    except Exception as error:
        if not is_out_of_memory(error):
            raise
        complain("This machine ran out of memory. Use a smaller --short-side or --backbone.")
        return 2


def main() -> None:
    sys.exit(run(sys.argv[1:]))
