"""usage: launch.py RANKS COMMAND...

Runs COMMAND once for each rank, and ends the others when one fails.
"""

import os
import subprocess
import sys
import time


def main() -> int:
    count, command = sys.argv[1], sys.argv[2:]
    # NCCL refuses two ranks on one GPU unless it takes them to be on different hosts.
    ranks = [
        subprocess.Popen(
            command,
            env={**os.environ, "RANK": str(r), "WORLD_SIZE": count, "NCCL_HOSTID": f"host{r}"},
        )
        for r in range(int(count))
    ]
    while True:
        statuses = [rank.poll() for rank in ranks]
        if any(statuses) or None not in statuses:
            break
        time.sleep(0.05)
    for rank in ranks:
        rank.kill()
        rank.wait()
    if any(statuses):
        print(f"the ranks' exit statuses: {statuses}", file=sys.stderr)
    return int(any(statuses))


if __name__ == "__main__":
    sys.exit(main())
