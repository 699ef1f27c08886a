"""Run as a script: once standard input closes, kills its own process group and removes a folder.

The other end of that pipe is held by the sandbox's owner, so the kernel closes it however the owner ends.
"""

import os
import shutil
import signal
import sys
import time


def main(folder: str) -> None:
    # An orphaned group that has a frozen member is sent SIGHUP.
    signal.signal(signal.SIGHUP, signal.SIG_IGN)
    sys.stdin.buffer.read()
    group = os.getpid()
    if os.fork():
        os.wait()  # Keeps the group's id in use until the child has killed it.
        return
    os.setsid()
    os.killpg(group, signal.SIGKILL)
    for _ in range(50):  # A dying process may still create a file.
        shutil.rmtree(folder, ignore_errors=True)
        if not os.path.exists(folder):
            return
        time.sleep(0.1)


if __name__ == "__main__":
    main(sys.argv[1])
