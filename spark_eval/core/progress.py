"""Long work announces its stages on the `spark_eval` logger, which the command line prints."""

import logging

logger = logging.getLogger("spark_eval")


def stage(message: str) -> None:
    logger.info(message)
