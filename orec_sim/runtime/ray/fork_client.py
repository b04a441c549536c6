"""The script that Ray runs in place of each of its Python processes.

It asks the fork server for the process, and exits when that does. The arguments are the server's
socket, and then the script to run with its arguments. It imports little, so that it starts quickly.
"""

import marshal
import os
import socket
import sys

if __name__ == "__main__":
    # The raylet adds this flag for the setup script that this one replaces.
    arguments = [argument for argument in sys.argv[2:] if argument != "--language=PYTHON"]
    with socket.socket(socket.AF_UNIX) as connection:
        connection.connect(sys.argv[1])
        socket.send_fds(connection, [b"\0"], [sys.stdout.fileno(), sys.stderr.fileno()])
        connection.sendall(marshal.dumps((arguments, dict(os.environ))))
        connection.shutdown(socket.SHUT_WR)
        connection.recv(1)
