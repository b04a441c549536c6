"""Define the commands that teach a memory."""

import logging
from pathlib import Path
from typing import Annotated, Any

from cyclopts import Parameter

from orec_sim.cli.flags import add_setting_flags
from orec_sim.settings.experiment import LEARN_SETTINGS, TEACH_SETTINGS

logger = logging.getLogger(__name__)


@add_setting_flags(LEARN_SETTINGS)
def learn(*, memory: Path, **settings: Any) -> None:
    """Teach an agent every view of a data set or scene.

    For example:
        orec-sim learn --data my-clouds --memory robot.msgpack

    Args:
        memory: The file to save the agent in. If it exists, that agent continues learning.
        **settings: The other flags.
    """
    from orec_sim.studies.learn import teach_memory_file

    view_counts = teach_memory_file(memory, None, False, settings)
    message = f"Saved {memory}"
    if view_counts:
        message += f", with {sum(view_counts.values())} views of {len(view_counts)} categories"
    logger.info(message)


@add_setting_flags(TEACH_SETTINGS)
def teach(
    *,
    port: int = 0,
    browser: Annotated[bool, Parameter(negative="--no-browser")] = True,
    **settings: Any,
) -> None:
    """Be the teacher yourself, in a browser.

    --data may be any directory of clouds, without labels.

    For example:
        orec-sim teach --data unlabelled-clouds --out my-lesson

    Args:
        port: The port on this machine's loopback address. Default: a free one.
        browser: Whether to open the page. Default: on.
        **settings: The other flags.
    """
    from orec_sim.teaching.server import serve_teaching_page

    serve_teaching_page(settings, port, browser)
