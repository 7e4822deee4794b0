"""Usage: passwords.py [HASH] < password. Makes a hash, or checks one, through yescryptd."""
import base64
import json
import socket
import sys


def call(method: str, **parameters: str | None) -> dict[str, object]:
    message = {"method": f"yescrypt.Passwords.{method}", "parameters": parameters}
    with socket.socket(socket.AF_UNIX) as service:
        service.settimeout(30)
        service.connect("/run/yescrypt/varlink")
        service.sendall(json.dumps(message).encode() + b"\0")
        service.shutdown(socket.SHUT_WR)
        answer = json.loads(service.makefile("rb").read().rstrip(b"\0"))
    if "error" in answer:
        raise RuntimeError(answer)
    return answer["parameters"]


if __name__ == "__main__":
    password = base64.b64encode(sys.stdin.buffer.readline().rstrip(b"\n")).decode()
    if len(sys.argv) == 1:
        print(call("Hash", passwordBase64=password)["hash"])
    else:
        # For an unknown user, give hash=None. Store a newHash in the old one's place.
        verdict = call("Verify", passwordBase64=password, hash=sys.argv[1])
        print(verdict.get("newHash", ""), end="")
        sys.exit(0 if verdict["match"] else 1)
