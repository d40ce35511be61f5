"""Stands in for the few kubectl commands that the manual gives, and refuses any other.

CLUSTER, in the environment, is JSON: the DaemonSet's `namespace`, and for each pod that takes
`exec` or `debug` a command that runs commbpf there.
"""

import json
import os
import sys

cluster = json.loads(os.environ["CLUSTER"])
match sys.argv[1:]:
    case ["-n", namespace, "get", "pods", "-o", "name"] if namespace == cluster["namespace"]:
        print(*(f"pod/{name}" for name in cluster["exec"]), sep="\n")
        sys.exit()
    case ["-n", namespace, "exec", pod, "--", "commbpf", *arguments]:
        assert namespace == cluster["namespace"]
        command = cluster["exec"][pod.removeprefix("pod/")]
    case ["debug", pod, "-it", "--image", _, "--target", _, "--profile", "general", *rest]:
        assert rest[:2] == ["--", "commbpf"]
        command, arguments = cluster["debug"][pod], rest[2:]
    case other:
        sys.exit(f"kubectl: no stand-in for {other}")
os.execvp(command[0], command + arguments)
