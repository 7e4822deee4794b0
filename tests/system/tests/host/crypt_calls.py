# Usage: crypt_calls.py PASSWORD SETTING RIGHT_PASSWORD HASH
# Calls each function with PASSWORD and SETTING, and prints its result, its output and errno. A call
# with the right password comes first, so that a stale output shows.
import errno
import sys
from ctypes import (CDLL, RTLD_GLOBAL, byref, c_char_p, c_int, c_void_p, create_string_buffer,
                    get_errno, set_errno, string_at)

CDLL("libcrypt.so.1", RTLD_GLOBAL)
libc = CDLL(None, use_errno=True)
password, setting, right, stored = (None if it == "NULL" else it.encode() for it in sys.argv[1:])


def name(text):
    return "null" if text is None else "hash" if text == stored else text.decode()


def address(pointer):
    return pointer and string_at(pointer)


data, grown, size = create_string_buffer(32768), c_void_p(), c_int()
for function, rest in [(libc.crypt, []), (libc.crypt_r, [data]), (libc.crypt_rn, [data, 32768]),
                       (libc.crypt_ra, [byref(grown), byref(size)])]:
    function.restype = c_void_p
    output = function(right, stored, *rest)
    assert address(output) == stored
    set_errno(0)
    result = address(function(password, setting, *rest))
    cause = "" if result == stored else " " + errno.errorcode[get_errno()]
    print(f"{name(result)} {name(address(output))}{cause}")

assert size.value == 32768
libc.crypt_rn.restype = c_char_p
assert libc.crypt_rn(right, stored, data, 400) is None
assert (data.value, get_errno()) == (b"*0", errno.ERANGE)
