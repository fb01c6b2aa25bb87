"""What Windows offers only through its own interface. Import this module on Windows alone.

Python's file modes set nothing there but the read-only flag. Who may read a file is said by its access control list.
"""

import ctypes
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from ctypes import byref
from ctypes.wintypes import BOOL, DWORD, HANDLE, LARGE_INTEGER, LPVOID, LPWSTR
from functools import cache
from pathlib import Path
from typing import Any

assert sys.platform == "win32"

_kernel = ctypes.WinDLL("kernel32", use_last_error=True)
_security = ctypes.WinDLL("advapi32", use_last_error=True)
_kernel.CreateFileW.restype = HANDLE

_GENERIC_WRITE, _DELETE, _FILE_READ_ATTRIBUTES = 0x40000000, 0x10000, 0x80
_SHARE_ALL = 7
_OPEN_EXISTING, _OPEN_ALWAYS = 3, 4
_FILE_FLAG_BACKUP_SEMANTICS = 0x02000000  # without which a folder cannot be opened
_ERROR_SHARING_VIOLATION = 32
_DACL, _PROTECTED_DACL = 0x4, 0x80000000
_SE_FILE_OBJECT = _SDDL_REVISION = _TOKEN_USER = 1
_FILE_BASIC_INFO = 0
_INVALID_HANDLE, _THIS_PROCESS = HANDLE(-1), HANDLE(-1)
_TOKEN_QUERY = 8
_UNIX_EPOCH = 116_444_736_000_000_000  # in ticks of 100 ns since 1601


class _SecurityAttributes(ctypes.Structure):
    _fields_ = (("length", DWORD), ("descriptor", LPVOID), ("inherit_handle", BOOL))


def create_private_file(path: Path) -> None:
    """It has its list from the start, so nobody else can have opened it. One that exists is left as it is."""
    with _opened(path, _GENERIC_WRITE, disposition=_OPEN_ALWAYS, attributes=_private(folder=False)):
        pass


def create_private_folder(path: Path) -> None:
    _check(_kernel.CreateDirectoryW(str(path), byref(_private(folder=True))))


def is_private_folder(path: Path) -> bool:
    return access_list(path) == _entries(LPVOID(_private(folder=True).descriptor))


def access_list(path: Path) -> str:
    descriptor = LPVOID()
    _check_code(
        _security.GetNamedSecurityInfoW(
            str(path), _SE_FILE_OBJECT, _DACL, None, None, None, None, byref(descriptor)
        )
    )
    try:
        return _entries(descriptor)
    finally:
        _kernel.LocalFree(descriptor)


def make_folder_private(path: Path) -> None:
    """What is inside it inherits the new list."""
    present, defaulted, entries = BOOL(), BOOL(), LPVOID()
    descriptor = LPVOID(_private(folder=True).descriptor)
    _check(_security.GetSecurityDescriptorDacl(descriptor, byref(present), byref(entries), byref(defaulted)))
    parts = DWORD(_DACL | _PROTECTED_DACL)
    _check_code(_security.SetNamedSecurityInfoW(str(path), _SE_FILE_OBJECT, parts, None, None, entries, None))


def is_open(path: Path) -> bool:
    """Whether any program has the file open, which keeps it from being replaced."""
    try:
        with _opened(path, _DELETE, share=0):
            return False
    except OSError as error:
        return error.winerror == _ERROR_SHARING_VIOLATION


def flush_folder(path: Path) -> None:
    with _opened(path, _GENERIC_WRITE) as handle:
        _check(_kernel.FlushFileBuffers(handle))


def change_time_ns(path: Path) -> int:
    """What `st_ctime_ns` is on other systems. On Windows that is when the file was created."""
    facts = (LARGE_INTEGER * 5)()  # times of creation, access, writing and change, and then attributes
    with _opened(path, _FILE_READ_ATTRIBUTES) as handle:
        _check(_kernel.GetFileInformationByHandleEx(handle, _FILE_BASIC_INFO, facts, ctypes.sizeof(facts)))
    return (int(facts[3]) - _UNIX_EPOCH) * 100


@contextmanager
def _opened(
    path: Path,
    access: int,
    share: int = _SHARE_ALL,
    disposition: int = _OPEN_EXISTING,
    attributes: _SecurityAttributes | None = None,
) -> Iterator[HANDLE]:
    given = byref(attributes) if attributes else None
    handle = HANDLE(
        _kernel.CreateFileW(str(path), access, share, given, disposition, _FILE_FLAG_BACKUP_SEMANTICS, None)
    )
    _check(handle.value != _INVALID_HANDLE.value)
    try:
        yield handle
    finally:
        _kernel.CloseHandle(handle)


@cache
def _private(folder: bool) -> _SecurityAttributes:
    """Full access for this user, the system and administrators, and nothing inherited from the folder above."""
    passed_on = "OICI" if folder else ""  # to the files and folders inside
    text = "D:P" + "".join(f"(A;{passed_on};FA;;;{who})" for who in (_user(), "SY", "BA"))
    descriptor = LPVOID()
    _check(
        _security.ConvertStringSecurityDescriptorToSecurityDescriptorW(
            text, _SDDL_REVISION, byref(descriptor), None
        )
    )
    return _SecurityAttributes(ctypes.sizeof(_SecurityAttributes), descriptor, False)


def _user() -> str:
    """The user's own identifier. A file's owner will not do, as in an elevated shell that is the administrators."""
    token, length, text = HANDLE(), DWORD(), LPWSTR()
    user = (LPVOID * 32)()  # starts with a pointer to the identifier, and has room for the longest
    _check(_security.OpenProcessToken(_THIS_PROCESS, _TOKEN_QUERY, byref(token)))
    try:
        _check(_security.GetTokenInformation(token, _TOKEN_USER, user, ctypes.sizeof(user), byref(length)))
    finally:
        _kernel.CloseHandle(token)
    _check(_security.ConvertSidToStringSidW(LPVOID(user[0]), byref(text)))
    return _taken(text)


def _entries(descriptor: LPVOID) -> str:
    """A list as text, without the flags that come before its first entry."""
    text = LPWSTR()
    _check(
        _security.ConvertSecurityDescriptorToStringSecurityDescriptorW(
            descriptor, _SDDL_REVISION, _DACL, byref(text), None
        )
    )
    return _taken(text).partition("(")[2]


def _taken(text: LPWSTR) -> str:
    """A copy of text that the system allocated, which is freed."""
    copy = text.value or ""
    _kernel.LocalFree(text)
    return copy


def _check(succeeded: Any) -> None:
    if not succeeded:
        raise ctypes.WinError(ctypes.get_last_error())


def _check_code(code: int) -> None:
    if code:
        raise ctypes.WinError(code)
