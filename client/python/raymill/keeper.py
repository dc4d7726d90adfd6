"""Stands between a private server and its owner: keeper.py OWNER FOLDER kill|drain COMMAND...

It ends the server and removes the folder on SIGTERM, or once the owner is gone. Linux's signal of a
parent's death cannot do that alone: it comes when the starting thread ends, and removes nothing.
"""

import ctypes
import os
import shutil
import signal
import subprocess
import sys

PR_SET_PDEATHSIG = 1
POLL_SECONDS = 0.2


def die_with_keeper() -> None:
    ctypes.CDLL(None).prctl(PR_SET_PDEATHSIG, signal.SIGKILL)
    signal.pthread_sigmask(signal.SIG_SETMASK, [])


def keep(owner: int, ending: signal.Signals, command: list[str]) -> None:
    server = subprocess.Popen(command, preexec_fn=die_with_keeper)
    while server.poll() is None and os.getppid() == owner:
        caught = signal.sigtimedwait([signal.SIGTERM, signal.SIGCHLD], POLL_SECONDS)
        if caught and caught.si_signo == signal.SIGTERM:
            break
    server.send_signal(ending)
    server.wait()


def main() -> None:
    signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGTERM, signal.SIGCHLD])
    owner, folder, ending, *command = sys.argv[1:]
    try:
        keep(int(owner), signal.SIGTERM if ending == "drain" else signal.SIGKILL, command)
    finally:
        shutil.rmtree(folder, ignore_errors=True)


if __name__ == "__main__":
    main()
