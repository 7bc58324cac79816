"""The command line. A command parses its arguments, calls one public method, and prints."""

import gc
import io
import os
import sys
import warnings
from contextlib import suppress

import click

from lshdb import spelling
from lshdb.cli import admin, cleaning, finding, loading, plagiarism, upkeep
from lshdb.cli.help import Commands
from lshdb.cli.options import database_option
from lshdb.cli.printing import say
from lshdb.errors import LshdbError, UsageError

_INTERRUPTED = 130


@click.group(cls=Commands, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100})
@click.version_option(package_name="lshdb")
@database_option
def commands() -> None:
    """Find near-duplicate documents: once in some files, or again and again in a collection that lshdb keeps.

    lshdb COMMAND --help describes a command.
    """


for _module in (loading, cleaning, finding, plagiarism, upkeep, admin):
    for _command in _module.COMMANDS:
        commands.add_command(_command)


def main() -> None:
    # lshdb does no linear algebra, and starting the library's threads is part of every command's wait.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    # Records are many objects and hardly any cycles. Looking for those as often as usual slows a load of chats by 12%.
    gc.set_threshold(200_000)
    # While the thread that writes waits for the GIL, the server has nothing to do. With Python's usual turns of 5 ms, a
    # load of a million short texts takes 11% longer.
    sys.setswitchinterval(0.0001)
    warnings.filterwarnings("ignore", module="openpyxl")  # about styles and extensions, which hold no text
    status = run(sys.argv[1:])
    gc.freeze()  # spares the collection at exit, which is a tenth of a short command
    sys.exit(status)


def run(arguments: list[str]) -> int:
    try:
        with spelling.on_the_command_line():
            status = commands.main(arguments, prog_name="lshdb", standalone_mode=False)
    except click.ClickException as error:
        error.show(shown := io.StringIO())
        say(shown.getvalue().rstrip("\n"))
        return error.exit_code
    except click.Abort as error:
        interrupted = isinstance(error.__cause__, KeyboardInterrupt)
        say(
            "Interrupted. What was committed stays."
            if interrupted
            else "Nothing was done. Give --yes to go ahead without asking."
        )
        return _INTERRUPTED if interrupted else 1
    except LshdbError as error:
        say(f"Error: {error}", one_line=True)
        return 2 if isinstance(error, UsageError) else 1
    except OSError as error:
        with suppress(OSError):
            say(f"Error: {f'{error.filename}: ' if error.filename else ''}{error.strerror or error}.")
        return 1
    except UnicodeError:
        say("Error: an argument or the input is not valid UTF-8. Check the terminal's encoding.")
        return 2
    except MemoryError:
        say("Error: out of memory. What was committed stays.")
        return 1
    return status or 0
