"""The command line with training replaced by a sleep, and with a quick heartbeat."""

import os

from mnistsearch.cli import main
from mnistsearch.store import database
from mnistsearch.system import process
from mnistsearch.workers import processes

processes.JOBS = "service.sleepy"
database.HEARTBEAT = float(os.environ.get("HEARTBEAT", 0.25))
database.GRACE = float(os.environ.get("GRACE", database.GRACE))
process.HUNG_SECONDS = float(os.environ.get("HUNG", process.HUNG_SECONDS))
main()
